"""The whole method as one standard ONNX graph: encoders, heads, the search and both walks."""

import json
from collections.abc import Sequence
from functools import partial

import numpy as np
import onnx
from msgspec import to_builtins

from mwr.bundle.graph_builder import BATCH, GraphBuilder, tensor
from mwr.bundle.manifest import Manifest, Variant
from mwr.bundle.reader import Bundle, head_constants
from mwr.method.batch_walk import Stages
from mwr.method.regressors import Method


def whole_graph(bundle: Bundle, variant: Variant) -> onnx.ModelProto:
    manifest, arrays, graph = bundle.manifest, bundle.arrays(variant), GraphBuilder()
    method = manifest.method
    for index, file in enumerate(variant.encoders):
        graph.include(onnx.load(bundle.file(file)), f"encoder{index}/", {"images": "images"})
    for index, file in enumerate(variant.heads):
        inputs = {k: graph.constant(v, v.dtype) for k, v in head_constants(arrays, index).items()}
        inputs["features"] = f"encoder{method.regressors[index].encoder}/features"
        graph.include(onnx.load(bundle.file(file)), f"head{index}/", inputs)
    ranks = graph.op("Gather", graph.constant(arrays["ranks"], np.float32), "head0/neighbours")
    total = graph.op("ReduceSum", ranks, graph.constant([1], np.int64))
    start = graph.op("Div", total, graph.constant([method.neighbours], np.float32))
    _report(graph, manifest, *_walk(graph, method, start))
    rank = tensor("rank", np.float32 if manifest.units else np.int32, [BATCH])
    size = manifest.preprocessing.size
    model = graph.model(
        "moving window regression",
        [tensor("images", np.uint8, [BATCH, size, size, 3])],
        [rank, tensor("value", np.float32, [BATCH])],
    )
    metadata = {
        "preprocessing": manifest.preprocessing,
        "ranks": method.ranks,
        "rank_step": method.rank_step,
        "classes": manifest.classes,
        "intervals": manifest.intervals,
        "units": manifest.units.values,
        "precision": variant.precision,
    }
    onnx.helper.set_model_props(model, {k: json.dumps(v) for k, v in to_builtins(metadata).items()})
    return model


def _place_of(graph: GraphBuilder, method: Method, value: str) -> str:
    """`Method.round`, counted from the least rank."""
    (lowest, highest), number = method.ranks, partial(graph.constant, dtype=np.float32)
    steps = graph.op("Div", graph.op("Sub", value, number(lowest)), number(method.rank_step))
    whole = graph.op("Floor", graph.op("Add", steps, number(0.5)))
    place = graph.op("Mul", whole, number(method.rank_step))
    return graph.cast(graph.op("Clip", place, number(0), number(highest - lowest)), np.int32)


def _walk(graph: GraphBuilder, method: Method, start: str) -> tuple[str, str]:
    """`BatchWalk`, which gives the last place and value."""
    estimates = [f"head{index}/estimates" for index in range(len(method.regressors))]
    tables, stages = graph.op("Concat", *estimates, axis=1), Stages(method)
    place, padding = _place_of(graph, method, start), stages.starts[-1]
    for stage in stages.stages:
        parts = []
        for windows in stage.windows:
            taken = graph.op("Gather", tables, graph.constant(windows % padding, np.int32), axis=1)
            shares = graph.constant((windows < padding) / stage.counts[:, 0], np.float32)
            parts.append(graph.op("Mul", taken, shares))
        values = graph.op("Sum", *parts)
        leads_to = _place_of(graph, method, values)
        path = []
        for _ in range(stage.limit):  # The stopping rule.
            path.append(place)
            place = graph.op("GatherElements", leads_to, place, axis=1)
        if method.average_circles:
            value = _mean_of_circle(graph, values, path, place)
            place = _place_of(graph, method, value)
        else:
            value = graph.op("GatherElements", values, path[-1], axis=1)
    return graph.reshape(place, -1), graph.reshape(value, -1)


def _mean_of_circle(graph: GraphBuilder, values: str, path: Sequence[str], end: str) -> str:
    """The mean estimate since the walk first stood where it ended, or else its last estimate."""
    number, across = partial(graph.constant, dtype=np.float32), graph.constant([1], np.int64)
    places, steps = graph.op("Concat", *path, axis=1), len(path)
    at_end = graph.cast(graph.op("Equal", places, end), np.float32)
    visits = graph.op("MatMul", at_end, number(np.triu(np.ones((steps, steps)))))
    counted = graph.op("Min", graph.op("Add", visits, number(np.eye(steps)[-1])), number(1))
    estimates = graph.op("Mul", graph.op("GatherElements", values, places, axis=1), counted)
    return graph.op("Div", *(graph.op("ReduceSum", each, across) for each in (estimates, counted)))


def _interpolate(graph: GraphBuilder, table: Sequence[float], lowest: int, value: str) -> str:
    """`np.interp`, in a table that has an entry for each whole number from `lowest`."""
    number = partial(graph.constant, dtype=np.float32)
    at = graph.op("Sub", value, number(lowest))
    whole = graph.op("Clip", graph.op("Floor", at), number(0), number(len(table) - 2))
    start, slope = (
        graph.op("Gather", number(each), graph.cast(whole, np.int32))
        for each in (table, np.diff(table))
    )
    return graph.op("Add", start, graph.op("Mul", slope, graph.op("Sub", at, whole)))


def _report(graph: GraphBuilder, manifest: Manifest, place: str, value: str) -> None:
    """The outputs, with the correction and the units that `Reporter` applies."""
    method, number = manifest.method, partial(graph.constant, dtype=np.float32)
    if correction := manifest.correction:
        added = graph.op("MatMul", "encoder0/features", number(np.c_[list(correction.weights)]))
        mapped = _interpolate(graph, correction.values, method.ranks[0], value)
        total = graph.op("Add", mapped, graph.reshape(added, -1))
        value = graph.op("Clip", total, *map(number, method.ranks))
        place = _place_of(graph, method, value)
    if manifest.units:
        value = _interpolate(graph, manifest.units.values, 0, value)
        graph.op("Gather", number(manifest.units.values), place, name="rank")
    else:
        graph.op("Add", place, graph.constant(method.ranks[0], np.int32), name="rank")
    graph.op("Identity", value, name="value")
