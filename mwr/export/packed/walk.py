"""The method in standard ONNX operators: encoders, heads, the search and both walks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from mwr.bundle.graph_builder import GraphBuilder
from mwr.bundle.reader import head_constants
from mwr.export.packed.source import Source
from mwr.export.packed.values import Value
from mwr.method.batch_walk import Stages
from mwr.method.regressors import Method


@dataclass(frozen=True)
class Walked:
    """Each has a row an image."""

    place: Value
    """The rank, counted from the least."""
    value: Value
    features: Value
    table: Value
    neighbours: Value


def walked(images: Value, source: Source) -> Walked:
    graph, method, variant = images.graph, source.manifest.method, source.variant
    arrays = source.arrays
    for index, file in enumerate(variant.encoders):
        graph.include(source.network(file), f"encoder{index}/", {"images": images.name})
    for index, file in enumerate(variant.heads):
        inputs = {k: graph.constant(v, v.dtype) for k, v in head_constants(arrays, index).items()}
        inputs["features"] = f"encoder{method.regressors[index].encoder}/features"
        graph.include(source.network(file), f"head{index}/", inputs)
    neighbours = Value(graph, "head0/neighbours", np.int32)
    start = images.like(arrays["ranks"], np.float32)[neighbours].sum(1) / method.neighbours
    place, value = _walk(graph, method, start.with_axis(1).name)
    features, table = Value(graph, "encoder0/features"), Value(graph, "head0/estimates")
    return Walked(Value(graph, place, np.int32), Value(graph, value), features, table, neighbours)


def place_of(graph: GraphBuilder, method: Method, value: str) -> str:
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
    place, padding = place_of(graph, method, start), stages.starts[-1]
    for stage in stages.stages:
        parts = []
        for windows in stage.windows:
            taken = graph.op("Gather", tables, graph.constant(windows % padding, np.int32), axis=1)
            shares = graph.constant((windows < padding) / stage.counts[:, 0], np.float32)
            parts.append(graph.op("Mul", taken, shares))
        values = graph.op("Sum", *parts)
        leads_to = place_of(graph, method, values)
        path = []
        for _ in range(stage.limit):  # The stopping rule.
            path.append(place)
            place = graph.op("GatherElements", leads_to, place, axis=1)
        if method.average_circles:
            value = _mean_of_circle(graph, values, path, place)
            place = place_of(graph, method, value)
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
