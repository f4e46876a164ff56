"""A head as an ONNX graph that scores every window at once."""

from typing import Any

import numpy as np
import onnx

from mwr.graphs.models import BATCH
from mwr.graphs.values import Graph, Value
from mwr.method.arrays import Arrays
from mwr.method.regressors import GLOBAL, Method


def head_graph(
    weights: Arrays, method: Method, index: int, references: int, dtype: Any
) -> onnx.ModelProto:
    """`dtype` is for the three layers. The search and the rank arithmetic are always FP32."""
    graph, windows = Graph(), len(method.regressors[index].windows)
    width, hidden = weights["first"].shape
    features = graph.input("features", np.float32, [BATCH, width])
    terms = graph.input("window_terms", np.float32, [windows, hidden])

    def weight(name: str) -> Value:
        return graph.constant(weights[name], dtype, name)

    own = features.astype(dtype) @ weight("first")
    rows = (own.reshape(-1, 1, hidden) + terms.astype(dtype)).reshape(-1, hidden)
    for name in ("second", "last"):
        rows = rows.op("Relu").op("Gemm", weight(name), weight(f"{name}_bias"))
    rho = rows.astype(np.float32).reshape(-1, windows).op("Tanh")
    outputs = {"estimates": (_estimates(method, index, rho), (BATCH, windows))}
    if index == GLOBAL:
        known = graph.input("references", np.float32, [references, width])
        half_norms = graph.input("half_norms", np.float32, [references])
        # The nearest reference r to x is the one with the greatest x.r - |r|^2 / 2.
        closeness = features.op("Gemm", known, transB=1) - half_norms
        nearest = closeness.sorted([method.neighbours])[1].astype(np.int32)
        outputs["neighbours"] = nearest, (BATCH, method.neighbours)
    return graph.model(f"{method.regressors[index].name} head", **outputs)


def _estimates(method: Method, index: int, rho: Value) -> Value:
    """`Method.estimate`, for every window."""
    middle, half = method.shapes[index]
    position = rho * half + middle
    return position.op("Exp") - [method.scale.offset] if method.scale.geometric else position
