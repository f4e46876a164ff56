"""Which of an encoder's layers can take INT8, found by measuring the harm that each does.

A few layers do most of it: those whose activations have rare values far above the rest, such as a
MobileNet's first blocks, or some MLPs of a vision transformer.
"""

import copy
from collections.abc import Sequence

import numpy as np
import onnx

from mwr.data.images.loading import Pixels
from mwr.graphs.int8 import LAYERS
from mwr.graphs.models import opset_of
from mwr.graphs.values import Graph, Value
from mwr.method.arrays import Array
from mwr.onnx_runtime import cpu_session
from mwr.progress import progress

# The features' error that all quantised layers may cause, as a share of how far images differ.
_BUDGET = 0.08


def quantisable(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """The convolutions, or in a transformer the matrix products, whichever have more weights."""
    sizes = {each.name: int(np.prod(each.dims)) for each in model.graph.initializer}
    kinds = [
        [node for node in model.graph.node if node.op_type == kind and node.input[1] in sizes]
        for kind in LAYERS
    ]
    return max(kinds, key=lambda nodes: sum(sizes[node.input[1]] for node in nodes))


def harmless_layers(model: onnx.ModelProto, images: Pixels) -> list[str]:
    """The names of as many layers as the budget allows, the least harmful first."""
    layers = [node.name for node in quantisable(model)]
    session = cpu_session(_with_switches(model, layers).SerializeToString())

    def features(rounded: Array) -> Array:
        feeds = ({"images": image[None], "rounded": rounded} for image in images)
        found = np.concatenate([session.run(None, feed)[0] for feed in feeds])
        centred: Array = found - found.mean(axis=0)  # A constant offset is corrected later.
        return centred

    exact = features(np.zeros(len(layers), bool))

    def harm(rounded: Array) -> float:
        return float(np.square(features(rounded) - exact).sum() / (np.square(exact).sum() + 1e-20))

    if harm(np.ones(len(layers), bool)) <= _BUDGET**2:
        return layers
    harms = np.array([harm(one) for one in progress(np.eye(len(layers), dtype=bool), "layers")])
    order = harms.argsort()
    # The layers' errors are nearly independent, so their squares add up.
    return [layers[at] for at in order[harms[order].cumsum() <= _BUDGET**2]]


def _with_switches(model: onnx.ModelProto, layers: Sequence[str]) -> onnx.ModelProto:
    """Where the new input `rounded` says so, a layer's activations are rounded to eight bits."""
    model, graph = copy.deepcopy(model), Graph("switch/")
    graph.inputs += model.graph.input
    switches = graph.input("rounded", bool, [len(layers)])

    def rounding(name: str, layer: str) -> Value:
        exact = Value(graph, name)
        whole, *about = exact.ops("DynamicQuantizeLinear", [np.uint8, np.float32, np.uint8])
        back = whole.op("DequantizeLinear", *about, dtype=np.float32)
        return switches[layers.index(layer)].where(back, exact)

    for node in model.graph.node:
        if node.name in layers:
            node.input[0] = rounding(node.input[0], node.name).name
        graph.nodes.append(node)
        if node.name in layers and node.op_type == "Conv":
            name, node.output[0] = node.output[0], f"{node.output[0]}_exact"
            rounding(node.output[0], node.name).named(name)
    graph.weights += model.graph.initializer
    graph.opset = opset_of(model)
    return graph.model("switches", features=(Value(graph, "features"), None))
