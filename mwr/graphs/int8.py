"""An FP32 encoder graph in INT8. Its input and output keep their types."""

import copy
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
from onnxruntime import quantization

from mwr.errors import BundleError
from mwr.graphs.models import drop_unused_weights, quietly
from mwr.method.arrays import Array

OFFSET = "features_offset"
_TYPES = quantization.QuantType
LAYERS, _BETWEEN_LAYERS = ("Conv", "MatMul"), ("Relu", "MaxPool", "Add")


class _Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, images: Array) -> None:
        self._feeds = ({"images": image[None]} for image in images)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._feeds, None)


def with_plain_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """A traced linear layer transposes its weight as it runs, which the quantiser skips."""
    model = copy.deepcopy(model)
    graph, weights = model.graph, {each.name: each for each in model.graph.initializer}
    for at in reversed(range(len(graph.node))):
        node = graph.node[at]
        if node.op_type == "Transpose" and node.input[0] in weights:
            order = node.attribute[0].ints if node.attribute else None
            turned = onnx.numpy_helper.to_array(weights[node.input[0]]).transpose(order)
            graph.initializer.append(onnx.numpy_helper.from_array(turned, node.output[0]))
            del graph.node[at]
    drop_unused_weights(graph)
    return model


def quantised_layers(model: onnx.ModelProto, narrow: onnx.ModelProto) -> list[str]:
    """The matrix products of a transformer that its INT8 form for a CPU has replaced."""
    kept = {node.name for node in narrow.graph.node if node.op_type == "MatMul"}
    return [n.name for n in model.graph.node if n.op_type == "MatMul" and n.name not in kept]


def ranges_of(model: onnx.ModelProto, images: Array) -> Any:
    """Those of the activations, for `to_int8` on any device.

    The mean of each image's range leaves rare outliers outside, and gives the rest more levels.
    """
    with TemporaryDirectory() as scratch, quietly():
        onnx.save(model, source := Path(scratch, "float.onnx"))
        calibrator = quantization.create_calibrator(
            source,
            [*LAYERS, *_BETWEEN_LAYERS],
            str(Path(scratch, "measuring.onnx")),
            extra_options={"moving_average": True},
        )
        calibrator.collect_data(_Calibration(images))
        return calibrator.compute_data()


def to_int8(
    model: onnx.ModelProto, layers: Sequence[str], device: str, ranges: Any
) -> onnx.ModelProto:
    """Those layers in the form of INT8 that is fastest on `device`."""
    nodes = [node for node in model.graph.node if node.name in layers]
    if not nodes:
        raise BundleError("every layer of this encoder changes its features too much in INT8")
    # Seven-bit weights, since a processor without VNNI saturates on eight.
    common: dict[str, Any] = {"per_channel": True, "reduce_range": device == "cpu"}
    with TemporaryDirectory() as scratch, quietly():
        source, target = Path(scratch, "float.onnx"), Path(scratch, "int8.onnx")
        if device == "cpu" and nodes[0].op_type == "MatMul":
            # A transformer's ranges vary too much between images to be fixed ahead.
            onnx.save(model, source)
            options = common | {"weight_type": _TYPES.QInt8, "nodes_to_quantize": layers}
            quantization.quantize_dynamic(source, target, ["MatMul"], **options)
        else:
            options = common | _static(model, nodes, device)
            # It changes the model and the ranges, which the next device needs as they are.
            quantiser = quantization.QDQQuantizer(
                copy.deepcopy(model), tensors_range=copy.deepcopy(ranges), **options
            )
            quantiser.quantize_model()
            quantiser.model.save_model_to_file(target)
        narrow = onnx.load(target)
    standard = [entry for entry in narrow.opset_import if not entry.domain]
    del narrow.opset_import[:], narrow.metadata_props[:]
    narrow.opset_import.extend(standard)
    return narrow


def transformer_in_int8(
    model: onnx.ModelProto, layers: Sequence[str], offset: Sequence[float]
) -> onnx.ModelProto:
    """For a CPU, where it takes no images."""
    narrow = to_int8(with_plain_weights(model), layers, "cpu", None)
    add_offset(narrow, np.array(offset, np.float32))
    return narrow


def _static(model: onnx.ModelProto, nodes: list[onnx.NodeProto], device: str) -> dict[str, Any]:
    """For a graph of quantise and dequantise nodes, whose ranges are fixed."""
    extra: dict[str, Any] = {}
    if device == "cpu":
        # ONNX Runtime fuses unsigned activations, if every operator between two Convs is quantised.
        narrow = {node.output[0] for node in nodes}
        for node in model.graph.node:
            if node.op_type in _BETWEEN_LAYERS and narrow.issuperset(node.input):
                nodes = [*nodes, node]
                narrow.add(node.output[0])
    else:
        # TensorRT takes only symmetric INT8 and float biases, and fuses what follows a Conv itself.
        extra |= {"ActivationSymmetric": True, "QuantizeBias": False}
        extra["OpTypesToExcludeOutputQuantization"] = list(LAYERS)
    return {
        "weight_qType": _TYPES.QInt8,
        "nodes_to_exclude": [],
        "op_types_to_quantize": sorted({node.op_type for node in nodes}),
        "nodes_to_quantize": [node.name for node in nodes],
        "activation_qType": _TYPES.QUInt8 if device == "cpu" else _TYPES.QInt8,
        "extra_options": extra,
    }


def add_offset(model: onnx.ModelProto, offset: Array) -> None:
    """Rounding shifts every image's features in the same way. This shifts them back."""
    last = next(node for node in model.graph.node if "features" in node.output)
    last.output[0] = "shifted_features"
    model.graph.initializer.append(onnx.numpy_helper.from_array(offset, OFFSET))
    add = onnx.helper.make_node("Add", [last.output[0], OFFSET], ["features"], "offset")
    model.graph.node.append(add)
