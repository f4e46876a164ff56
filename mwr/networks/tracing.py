"""An encoder as an ONNX graph, from uint8 images to FP32 features."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import onnx
import onnxscript.optimizer
import torch
from torch import Tensor, nn

from mwr.errors import BundleError, first_line
from mwr.graphs.models import BATCH, IR_VERSION, OPSET, drop_unused_weights, quietly
from mwr.networks.modules import Encoder
from mwr.networks.onnx_encoder import OnnxEncoder
from mwr.runtime.backends.probe import synthetic_images


class _Contiguous(nn.Module):
    """Traced channels-last, a pooling layer becomes a gather of computed strides."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, images: Tensor) -> Tensor:
        return self.encoder.embed(self.encoder.normalise(images).contiguous())


class EncoderTracer:
    """Traces one encoder, which is slow, and writes any that has its architecture."""

    def __init__(self, encoder: Encoder, size: int) -> None:
        try:
            with quietly():
                program = torch.onnx.export(
                    _Contiguous(copy.deepcopy(encoder).cpu()).eval(),
                    (torch.zeros(2, size, size, 3, dtype=torch.uint8),),
                    input_names=["images"],
                    output_names=["features"],
                    dynamic_shapes=({0: torch.export.Dim(BATCH)},),
                    opset_version=18,
                    optimize=False,
                    verbose=False,
                )
        except Exception as error:
            cause = first_line(error.__cause__ or error)
            raise BundleError(f"PyTorch cannot write this backbone as ONNX: {cause}") from error
        assert program is not None
        self._traced: onnx.ModelProto = program.model_proto
        self._size = size

    def graph(self, encoder: Encoder) -> onnx.ModelProto:
        model, state = copy.deepcopy(self._traced), _Contiguous(encoder).state_dict()
        for weight in model.graph.initializer:
            if weight.name in state:
                weight.CopyFrom(
                    onnx.numpy_helper.from_array(state[weight.name].cpu().numpy(), weight.name)
                )
        with quietly():
            # Weights keep their names and shapes, so that a benchmark can put them back in PyTorch.
            editable = onnxscript.ir.from_proto(model)
            onnxscript.optimizer.optimize_ir(
                editable,
                should_fold=lambda node: (
                    False if any(value and value.name in state for value in node.inputs) else None
                ),
            )
        model = onnxscript.ir.to_proto(editable)
        _tidy(model)
        # A backbone with an operator that is new in opset 18 stays there.
        with suppress(RuntimeError, onnx.version_converter.ConvertError):
            model = onnx.version_converter.convert_version(model, OPSET)
        model.ir_version = IR_VERSION
        return model

    @torch.no_grad()
    def checked_graph(self, encoder: Encoder) -> onnx.ModelProto:
        """For a module that export will not have at hand, and so cannot check."""
        graph, images = self.graph(encoder), torch.from_numpy(synthetic_images(3, self._size))
        found, expected = OnnxEncoder(graph, 0)(images), copy.deepcopy(encoder).cpu().eval()(images)
        if not (found - expected).norm() <= 1e-3 * expected.norm():
            raise BundleError(
                "as ONNX, the encoder gives other features than in PyTorch: in eval mode it must "
                "draw no random numbers, keep no state, and treat each image of a batch alone"
            )
        return graph


def encoder_graphs(encoders: Sequence[Any], size: int) -> Iterator[onnx.ModelProto]:
    if isinstance(encoders[0], OnnxEncoder):
        return (encoder.as_onnx() for encoder in encoders)
    return map(EncoderTracer(encoders[0], size).graph, encoders)


def _tidy(model: onnx.ModelProto) -> None:
    """Drop the tracer's notes, which hold this machine's paths, and name the global pooling."""
    graph = model.graph
    for part in (
        graph,
        *graph.node,
        *graph.input,
        *graph.output,
        *graph.value_info,
        *graph.initializer,
    ):
        del part.metadata_props[:]
        part.doc_string = ""
    small = {
        w.name: onnx.numpy_helper.to_array(w) for w in graph.initializer if list(w.dims) == [2]
    }
    ranks = {value.name: len(value.type.tensor_type.shape.dim) for value in graph.value_info}
    for node in graph.node:
        # As GlobalAveragePool it stays in the convolutions' memory layout, and in INT8.
        if (
            node.op_type == "ReduceMean"
            and ranks.get(node.input[0]) == ranks.get(node.output[0]) == 4
            and node.input[-1] in small
            and sorted(small[node.input[-1]] % 4) == [2, 3]
        ):
            node.op_type = "GlobalAveragePool"
            del node.input[1:], node.attribute[:]
    drop_unused_weights(graph)
