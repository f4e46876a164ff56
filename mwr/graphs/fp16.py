"""An FP32 encoder graph in FP16. Its input, its output and its normalisation layers stay FP32.

A normalisation layer sums squares, and the square of 256 is already past FP16's range.
"""

import copy

import onnx
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from mwr.graphs.models import quietly

_NORMALISATIONS = {
    *("BatchNormalization", "GroupNormalization", "InstanceNormalization", "LayerNormalization"),
    *("LpNormalization", "LRN", "MeanVarianceNormalization", "ReduceL2", "RMSNormalization"),
}
# What lies between a square and its root, where a layer is written out in plain operators.
_SQUARES = {"Pow", "ReduceSumSquare"}
_SUMS = {"Add", "Div", "Expand", "GlobalAveragePool", "Mul", "ReduceMean", "ReduceSum", "Reshape"}


def to_fp16(model: onnx.ModelProto) -> onnx.ModelProto:
    with quietly():
        half: onnx.ModelProto = convert_float_to_float16(
            copy.deepcopy(model), keep_io_types=True, node_block_list=_normalising(model.graph)
        )
        _skip_round_trips(half.graph)
        OnnxModel(half).prune_graph()
    OnnxModel.graph_topological_sort(half.graph)  # The converter appends its casts.
    return half


def to_fp32(model: onnx.ModelProto) -> onnx.ModelProto:
    """The way back, for a bundle that holds only FP16. Its weights stay as they were rounded."""
    model, half = copy.deepcopy(model), onnx.TensorProto.FLOAT16
    attributes = [each for node in model.graph.node for each in node.attribute]
    for each in (*model.graph.initializer, *(each.t for each in attributes)):
        if each.data_type == half:
            wide = onnx.numpy_helper.to_array(each).astype("float32")
            each.CopyFrom(onnx.numpy_helper.from_array(wide, each.name))
    for each in attributes:
        if each.name == "to" and each.i == half:
            each.i = onnx.TensorProto.FLOAT
    del model.graph.value_info[:]
    return model


def _normalising(graph: onnx.GraphProto) -> list[str]:
    """The names of the nodes that stay in FP32."""
    makers = {name: node for node in graph.node for name in node.output}
    names = {node.name for node in graph.node if node.op_type in _NORMALISATIONS}
    pending = [node for node in graph.node if node.op_type == "Sqrt"]
    while pending:
        node = pending.pop()
        names.add(node.name)
        if node.op_type in _SQUARES or (node.op_type == "Mul" and len(set(node.input)) == 1):
            continue
        before = [makers[name] for name in node.input if name in makers]
        pending += [n for n in before if n.op_type in _SQUARES | _SUMS and n.name not in names]
    return sorted(names)


def _skip_round_trips(graph: onnx.GraphProto) -> None:
    """The converter casts to FP16 and back even between two nodes that stay in FP32."""
    casts = [
        (n, onnx.helper.get_node_attr_value(n, "to")) for n in graph.node if n.op_type == "Cast"
    ]
    narrowed = {n.output[0]: n.input[0] for n, to in casts if to == onnx.TensorProto.FLOAT16}
    for node, to in casts:
        if to == onnx.TensorProto.FLOAT:
            node.input[0] = narrowed.get(node.input[0], node.input[0])
