"""The method in standard ONNX operators: encoders, heads, the search and both walks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from mwr.bundle.manifest import Variant
from mwr.bundle.reader import Bundle, head_constants
from mwr.graphs.fp16 import to_fp32
from mwr.graphs.values import Value, concatenated
from mwr.method.batch_walk import Stages
from mwr.method.regressors import Method


class Source:
    """`widened` makes FP16 networks compute in FP32, while their weights stay as small as they are.

    On a CPU, ONNX Runtime does that by itself. But in a Loop it converts each weight in each round.
    """

    def __init__(self, bundle: Bundle, variant: Variant, widened: bool) -> None:
        self.bundle, self.manifest, self.variant = bundle, bundle.manifest, variant
        self.arrays, self._widened = bundle.arrays(variant), widened

    def network(self, file: str) -> onnx.ModelProto:
        model = onnx.load(self.bundle.file(file))
        weights = model.graph.initializer
        halves = {e.name: e for e in weights if e.data_type == onnx.TensorProto.FLOAT16}
        if not (self._widened and halves):
            return model
        model = to_fp32(model)
        for weight in model.graph.initializer:
            if (name := weight.name) in halves:
                weight.CopyFrom(halves[name])
                weight.name = f"{name}_stored"
                cast = onnx.helper.make_node(
                    "Cast", [weight.name], [name], to=onnx.TensorProto.FLOAT
                )
                model.graph.node.insert(0, cast)
        return model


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
    features = [
        graph.include(source.network(file), f"encoder{index}/", {"images": images})["features"]
        for index, file in enumerate(variant.encoders)
    ]
    heads = []
    for index, file in enumerate(variant.heads):
        constants = head_constants(source.arrays, index)
        inputs = {name: graph.constant(each, each.dtype) for name, each in constants.items()}
        inputs["features"] = features[method.regressors[index].encoder]
        heads.append(graph.include(source.network(file), f"head{index}/", inputs))
    tables, neighbours = [each["estimates"] for each in heads], heads[0]["neighbours"]
    start = images.like(source.arrays["ranks"], np.float32)[neighbours].sum(1) / method.neighbours
    place, value = _walk(method, concatenated(tables, 1), start.with_axis(1))
    return Walked(place, value, features[0], tables[0], neighbours)


def place_of(method: Method, value: Value) -> Value:
    """`Method.round`, counted from the least rank."""
    (lowest, highest), step = method.ranks, method.rank_step
    place = ((value - lowest) / step + 0.5).floor() * step
    return place.op("Clip", 0, highest - lowest).astype(np.int32)


def _walk(method: Method, tables: Value, start: Value) -> tuple[Value, Value]:
    """`BatchWalk`, which gives the last place and value."""
    stages = Stages(method)
    place, padding = place_of(method, start), stages.starts[-1]
    for stage in stages.stages:
        first, *others = (
            tables[:, windows % padding] * ((windows < padding) / stage.counts[:, 0])
            for windows in stage.windows
        )
        values = sum(others, first)
        leads_to, path = place_of(method, values), []
        for _ in range(stage.limit):  # The stopping rule.
            path.append(place)
            place = leads_to.along(place)
        if method.average_circles:
            value = _mean_of_circle(values, path, place)
            place = place_of(method, value)
        else:
            value = values.along(path[-1])
    return place.reshape(-1), value.reshape(-1)


def _mean_of_circle(values: Value, path: Sequence[Value], end: Value) -> Value:
    """The mean estimate since the walk first stood where it ended, or else its last estimate."""
    places, steps = concatenated(path, 1), len(path)
    visits = places.equals(end).astype(np.float32) @ np.triu(np.ones((steps, steps)))
    counted = (visits + np.eye(steps)[-1]).minimum(1)
    mean: Value = (values.along(places) * counted).sum(1) / counted.sum(1)
    return mean.with_axis(1)
