"""A head as an ONNX graph that scores every window at once."""

from typing import Any

import numpy as np
import onnx

from mwr.bundle.graph_builder import BATCH, GraphBuilder, tensor
from mwr.method.arrays import Arrays
from mwr.method.regressors import GLOBAL, Method


def head_graph(
    weights: Arrays, method: Method, index: int, references: int, dtype: Any
) -> onnx.ModelProto:
    """`dtype` is for the three layers. The search and the rank arithmetic are always FP32."""
    graph, windows = GraphBuilder(), method.regressors[index].windows
    width, hidden = weights["first"].shape

    def weight(name: str) -> str:
        return graph.constant(weights[name], dtype, name)

    def narrow(value: str) -> str:
        return value if dtype == np.float32 else graph.cast(value, dtype)

    own = graph.op("MatMul", narrow("features"), weight("first"))
    rows = graph.op("Add", graph.reshape(own, -1, 1, hidden), narrow("window_terms"))
    rows = graph.reshape(rows, -1, hidden)
    for name in ("second", "last"):
        rows = graph.op("Gemm", graph.op("Relu", rows), weight(name), weight(f"{name}_bias"))
    rows = rows if dtype == np.float32 else graph.cast(rows, np.float32)
    rho = graph.op("Tanh", graph.reshape(rows, -1, len(windows)))
    _add_estimates(graph, method, index, rho)
    inputs = [
        tensor("features", np.float32, [BATCH, width]),
        tensor("window_terms", np.float32, [len(windows), hidden]),
    ]
    outputs = [tensor("estimates", np.float32, [BATCH, len(windows)])]
    if index == GLOBAL:
        _add_search(graph, method.neighbours)
        inputs.append(tensor("references", np.float32, [references, width]))
        inputs.append(tensor("half_norms", np.float32, [references]))
        outputs.append(tensor("neighbours", np.int32, [BATCH, method.neighbours]))
    return graph.model(f"{method.regressors[index].name} head", inputs, outputs)


def _add_estimates(graph: GraphBuilder, method: Method, index: int, rho: str) -> None:
    """`Method.estimate`, for every window."""
    middle, half = method.shapes[index]
    place = graph.op("Mul", rho, graph.constant(half, np.float32))
    if method.scale.geometric:
        shifted = graph.op("Exp", graph.op("Add", place, graph.constant(middle, np.float32)))
        offset = graph.constant([method.scale.offset], np.float32)
        graph.op("Sub", shifted, offset, name="estimates")
    else:
        graph.op("Add", place, graph.constant(middle, np.float32), name="estimates")


def _add_search(graph: GraphBuilder, count: int) -> None:
    """The nearest reference r to x is the one with the greatest x.r - |r|^2 / 2."""
    products = graph.op("Gemm", "features", "references", transB=1)
    closeness = graph.op("Sub", products, "half_norms")
    graph.op("TopK", closeness, graph.constant([count], np.int64), axis=1)
    graph.nodes[-1].output.append("nearest")
    graph.cast("nearest", np.int32, name="neighbours")
