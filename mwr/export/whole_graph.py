"""The whole method as one standard ONNX graph: encoders, heads, the search and both walks."""

import json

import numpy as np
import onnx
from msgspec import to_builtins

from mwr.bundle.manifest import Variant
from mwr.bundle.reader import Bundle, head_constants
from mwr.export.builder import BATCH, OPSET, GraphBuilder, tensor
from mwr.method.walk import Method


def whole_graph(bundle: Bundle, variant: Variant) -> onnx.ModelProto:
    manifest, arrays, graph = bundle.manifest, bundle.arrays(variant), GraphBuilder()
    method, opset = manifest.method, OPSET

    def include(file: str, prefix: str, inputs: dict[str, str]) -> None:
        nonlocal opset
        model = onnx.compose.add_prefix(onnx.load(bundle.file(file)), prefix)
        # The heads mean the same in any later opset.
        opset = max(opset, *(entry.version for entry in model.opset_import if not entry.domain))
        for node in model.graph.node:
            node.input[:] = [inputs.get(name.removeprefix(prefix), name) for name in node.input]
        graph.nodes += model.graph.node
        graph.weights += model.graph.initializer

    for index, file in enumerate(variant.encoders):
        include(file, f"encoder{index}/", {"images": "images"})
    for index, file in enumerate(variant.heads):
        inputs = {k: graph.constant(v, v.dtype) for k, v in head_constants(arrays, index).items()}
        inputs["features"] = f"encoder{method.regressors[index].encoder}/features"
        include(file, f"head{index}/", inputs)
    ranks = graph.op("Gather", graph.constant(arrays["ranks"], np.float32), "head0/neighbours")
    total = graph.op("ReduceSum", ranks, graph.constant([1], np.int64))
    _walk(graph, method, graph.op("Div", total, graph.constant([method.neighbours], np.float32)))
    size = manifest.preprocessing.size
    model = graph.model(
        "moving window regression",
        [tensor("images", np.uint8, [BATCH, size, size, 3])],
        [tensor("rank", np.int32, [BATCH]), tensor("value", np.float32, [BATCH])],
        opset,
    )
    metadata = {
        "preprocessing": manifest.preprocessing,
        "ranks": method.ranks,
        "rank_step": method.rank_step,
        "classes": manifest.classes,
        "intervals": manifest.intervals,
        "precision": variant.precision,
    }
    onnx.helper.set_model_props(model, {k: json.dumps(v) for k, v in to_builtins(metadata).items()})
    return model


def _walk(graph: GraphBuilder, method: Method, start: str) -> None:
    """A stage is a table of where each rank leads. A step is one gather from it.

    Every step runs. That equals stopping early, since a rank that led to itself does so again.
    """
    lowest, highest = method.ranks

    def number(value: float) -> str:
        return graph.constant(value, np.float32)

    def place_of(value: str) -> str:
        """`Method.round`, counted from the least rank."""
        steps = graph.op("Div", graph.op("Sub", value, number(lowest)), number(method.rank_step))
        whole = graph.op("Floor", graph.op("Add", steps, number(0.5)))
        place = graph.op("Mul", whole, number(method.rank_step))
        return graph.cast(graph.op("Clip", place, number(0), number(highest - lowest)), np.int32)

    estimates = [f"head{index}/estimates" for index in range(len(method.regressors))]
    tables = graph.op("Concat", *estimates, axis=1)
    starts = np.cumsum([0, *(len(regressor.windows) for regressor in method.regressors)])
    place = place_of(start)
    for lookup, limit in method.stages:
        columns = [[starts[index] + column for index, column in each] for each in lookup.values()]
        parts = []
        for depth in range(max(map(len, columns))):
            taken = graph.constant([each[depth % len(each)] for each in columns], np.int32)
            shares = graph.constant(
                [(depth < len(each)) / len(each) for each in columns], np.float32
            )
            parts.append(graph.op("Mul", graph.op("Gather", tables, taken, axis=1), shares))
        values = graph.op("Sum", *parts)
        leads_to = place_of(values)
        for _ in range(limit):  # The stopping rule.
            before, place = place, graph.op("GatherElements", leads_to, place, axis=1)
    graph.reshape(graph.op("GatherElements", values, before, axis=1), -1, name="value")
    graph.reshape(graph.op("Add", place, graph.constant(lowest, np.int32)), -1, name="rank")
