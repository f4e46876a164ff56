"""YuNet as one ONNX graph from a picture to its faces, with the decoding and the suppression.

The runtime ships the result as a file, since importing `onnx` would slow every start.
`python -m mwr.faces.detector_graph` writes that file again.
"""

from functools import partial
from pathlib import Path

import numpy as np
import onnx

from mwr.bundle.graph_builder import GraphBuilder, tensor
from mwr.faces.options import DETECTOR_GRAPH, YUNET

OVERLAP = 0.3
_STRIDES, _MOST_FACES = (8, 16, 32), 5000


def detector_graph(yunet: Path = YUNET) -> onnx.ModelProto:
    """From `picture` (uint8, H x W x RGB) and `least_score` to `faces`, the surest first.

    A face's row has its box's least and greatest corner and five landmarks, each as x and y, and
    then its score.
    """
    graph, network = GraphBuilder(), onnx.load(yunet, "protobuf")
    whole = partial(graph.constant, dtype=np.int64)
    del network.graph.value_info[:]  # They can name one size, and the network runs at any.
    # The network takes BGR, on a black canvas whose sides are multiples of 32.
    planes = graph.op("Transpose", "picture", perm=[2, 0, 1])
    planes = graph.op("Gather", planes, whole([[2, 1, 0]]))
    sides = graph.op("Shape", planes)
    lacking = graph.op(
        "Mul", graph.op("Mod", graph.op("Neg", sides), whole(32)), whole([0, 0, 1, 1])
    )
    canvas = graph.op("Pad", planes, graph.op("Concat", whole([0] * 4), lacking, axis=0))
    width = graph.op("Gather", graph.op("Shape", canvas), whole(3))
    inputs = {network.graph.input[0].name: graph.cast(canvas, np.float32)}
    graph.include(onnx.version_converter.convert_version(network, graph.opset), "yunet/", inputs)
    found = graph.op("Concat", *(_decoded(graph, each, width) for each in _STRIDES), axis=0)
    graph.op("Identity", suppressed(graph, found, OVERLAP), name="faces")
    given = [tensor("picture", np.uint8, ["height", "width", 3])]
    given.append(tensor("least_score", np.float32, []))
    model = graph.model("detector", given, [tensor("faces", np.float32, ["faces", 15])])
    model.ClearField("producer_version")
    return model


def _decoded(graph: GraphBuilder, stride: int, width: str) -> str:
    """The rows of one stride's cells that are sure enough. Each cell counts from its own corner."""
    whole, number = (partial(graph.constant, dtype=kind) for kind in (np.int64, np.float32))
    both = graph.op("Mul", f"yunet/cls_{stride}", f"yunet/obj_{stride}")
    scores = graph.op("Sqrt", graph.reshape(both, -1))
    cells = graph.reshape(graph.op("NonZero", graph.op("Greater", scores, "least_score")), -1, 1)
    across = graph.op("Div", width, whole(stride))
    places = [graph.op(kind, cells, across) for kind in ("Mod", "Div")]
    corner = graph.cast(graph.op("Concat", *places, axis=1), np.float32)
    box, points = (
        graph.op("GatherND", graph.reshape(f"yunet/{name}_{stride}", -1, count), cells)
        for name, count in (("bbox", 4), ("kps", 10))
    )
    half = graph.op("Mul", graph.op("Exp", graph.columns(box, 2, 4)), number(0.5))
    ends = [graph.op(kind, graph.columns(box, 0, 2), half) for kind in ("Sub", "Add")]
    offsets = graph.op("Concat", *ends, points, axis=1)
    moved = graph.op("Add", offsets, graph.op("Tile", corner, whole([1, 7])))
    pixels = graph.op("Mul", moved, number(stride))
    return graph.op("Concat", pixels, graph.op("Gather", scores, cells), axis=1)


def suppressed(graph: GraphBuilder, faces: str, overlap: float) -> str:
    """Of rows whose boxes overlap by more than that, the surest."""
    boxes = graph.op("Unsqueeze", graph.columns(faces, 0, 4), graph.constant([0], np.int64))
    scores = graph.reshape(graph.columns(faces, 14, 15), 1, 1, -1)
    limits = graph.constant([_MOST_FACES], np.int64), graph.constant([overlap], np.float32)
    kept = graph.op("NonMaxSuppression", boxes, scores, *limits)
    return graph.op("GatherND", faces, graph.columns(kept, 2, 3))


if __name__ == "__main__":
    onnx.save(detector_graph(), DETECTOR_GRAPH)
