"""An FP32 encoder graph in INT8. Its input and output keep their types."""

from pathlib import Path
from typing import Any

import onnx
from onnxruntime import quantization

from mwr.data.images import Pixels
from mwr.networks.tracing import quietly


class _Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, images: Pixels) -> None:
        self._feeds = ({"images": image[None]} for image in images)

    def get_next(self) -> dict[str, Pixels] | None:
        return next(self._feeds, None)


def write_int8(source: Path, target: Path, device: str, images: Pixels) -> None:
    """A QDQ graph in the form that is fastest on `device`, calibrated on `images`."""
    # The mean of each image's range leaves rare outliers outside, and gives the rest more levels.
    extra: dict[str, Any] = {"CalibMovingAverage": True, "CalibMovingAverageConstant": 0.1}
    graph = onnx.load(source).graph
    convolved = {name for node in graph.node if node.op_type == "Conv" for name in node.output}
    kinds = ["Conv", "MatMul"]
    if device == "cpu":
        # ONNX Runtime fuses unsigned activations, if every operator between two Convs is quantised.
        kinds += ["Relu", "MaxPool"]
        if any(node.op_type == "Add" and convolved & set(node.input) for node in graph.node):
            kinds.append("Add")
    else:
        # TensorRT takes only symmetric INT8 and float biases, and fuses what follows a Conv itself.
        extra |= {"ActivationSymmetric": True, "QuantizeBias": False}
        extra["OpTypesToExcludeOutputQuantization"] = kinds
    types = quantization.QuantType
    with quietly():
        quantization.quantize_static(
            source,
            target,
            _Calibration(images),
            quant_format=quantization.QuantFormat.QDQ,
            op_types_to_quantize=kinds,
            per_channel=True,
            # Seven-bit weights, since a processor without VNNI saturates on eight.
            reduce_range=device == "cpu",
            activation_type=types.QUInt8 if device == "cpu" else types.QInt8,
            weight_type=types.QInt8,
            extra_options=extra,
        )
    model = onnx.load(target)
    standard = [entry for entry in model.opset_import if not entry.domain]
    del model.opset_import[:], model.metadata_props[:]
    model.opset_import.extend(standard)
    onnx.save(model, target)
