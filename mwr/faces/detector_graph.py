"""YuNet in a graph: from pixels to rows of faces. Every device and the packed file use this.

A row has a box's least and greatest corner and five landmarks, each as x and y, and then a score.
The runtime ships its graphs as files, since importing `onnx` would slow every start.
`python -m mwr.faces.detector_graph` writes the CPU's again.
"""

from pathlib import Path

import numpy as np
import onnx

from mwr.faces.looks import OVERLAP
from mwr.faces.options import DETECTOR_GRAPH, YUNET
from mwr.graphs.values import Graph, Value, concatenated, joined

_STRIDES, _MOST_FACES = (8, 16, 32), 5000


class Cells:
    """YuNet on a batch of BGR planes, whose sides are multiples of 32.

    It parts a picture into cells of three sizes, and gives a face and a score for each cell.
    `extents` has each picture's own height and width, where those are less than the planes'.
    """

    def __init__(
        self,
        planes: Value,
        yunet: Path = YUNET,
        prefix: str = "yunet/",
        extents: Value | None = None,
    ) -> None:
        graph, network = planes.graph, onnx.load(yunet, "protobuf")
        del network.graph.value_info[:]  # They can name one size, and the network runs at any.
        inputs = {network.graph.input[0].name: planes}
        network = onnx.version_converter.convert_version(network, graph.opset)
        self._sides = planes.shape[2:].astype(np.float32)
        shares = extents / self._sides if extents else None
        first = len(graph.nodes)
        outputs = graph.include(network, prefix, inputs)
        if shares:
            _end_at(shares, first)
        kind, there, self._boxes, self._points = (
            concatenated([outputs[f"{name}_{stride}"] for stride in _STRIDES], 1)
            for name in ("cls", "obj", "bbox", "kps")
        )
        self.scores = (kind * there).without_axis(2).op("Sqrt")
        if shares:
            grids = (_within(shares, self._sides / stride) for stride in _STRIDES)
            self.scores *= concatenated([each.op("Flatten") for each in grids], 1)

    def rows(self, cells: Value) -> Value:
        """The faces of some cells of each picture. A cell counts from its own corner."""
        height, width = self._sides[0], self._sides[1]
        number, finest = cells.astype(np.float32).with_axis(2), height * width / _STRIDES[0] ** 2
        second, third = ((number >= finest * n).astype(np.float32) for n in (1, 1.25))
        stride = (1 + second + 2 * third) * _STRIDES[0]
        number, across = number - finest * (second + third / 4), width / stride
        down = ((number + 0.5) / across).floor()
        corner = concatenated([number - down * across, down], 2)
        box, points = (
            each.along(cells.with_axis(2).op("Tile", cells.whole([1, 1, length])))
            for each, length in ((self._boxes, 4), (self._points, 10))
        )
        centre, half = box[:, :, :2], box[:, :, 2:].op("Exp") * 0.5
        offsets = concatenated([centre - half, centre + half, points], 2)
        places = (offsets + corner.op("Tile", cells.whole([1, 1, 7]))) * stride
        return concatenated([places, self.scores.along(cells).with_axis(2)], 2)

    def best(self, count: Value | list[int]) -> Value:
        """The surest faces, the surest first. One face can be there several times."""
        return self.rows(self.scores.sorted(count)[1])


def _end_at(shares: Value, first: int) -> None:
    """From that node on, a convolution reads zeros beyond each picture, as at the planes' edge.

    Otherwise a black margin would move the landmarks of a face near it.
    """
    graph = shares.graph
    nodes, graph.nodes[first:] = graph.nodes[first:], []
    for node in nodes:
        if node.op_type == "Conv" and any(e.name == "pads" and any(e.ints) for e in node.attribute):
            given = Value(graph, node.input[0])
            node.input[0] = (given * _within(shares, given.shape[2:].astype(np.float32))).name
        graph.nodes.append(node)


def _within(shares: Value, sides: Value) -> Value:
    """A plane of that height and width for each picture, with 1 where the picture lies."""
    rows, columns = (
        (sides[n].range() + 0.5 < (shares[:, n] * sides[n]).with_axis(1)).astype(np.float32)
        for n in (0, 1)
    )
    return rows.with_axis(1, 3) * columns.with_axis(1, 2)


def detector_graph(yunet: Path = YUNET) -> onnx.ModelProto:
    """From `picture` (uint8, H x W x RGB) and `least_score` to `faces`, the surest first."""
    graph = Graph()
    picture = graph.input("picture", np.uint8, ["height", "width", 3])
    least = graph.input("least_score", np.float32, [])
    planes = picture.transpose(2, 0, 1)[[[2, 1, 0]]]
    lacking = planes.shape.op("Neg").op("Mod", 32) * [0, 0, 1, 1]
    canvas = planes.op("Pad", joined(planes.whole([0] * 4), lacking))
    cells = Cells(canvas.astype(np.float32), yunet)
    found = cells.rows((cells.scores > least).op("NonZero", dtype=np.int64)[1:])
    limits = found.whole([_MOST_FACES]), found.like([OVERLAP])
    scores = found[:, :, 14].with_axis(0)
    kept = found[:, :, :4].op("NonMaxSuppression", scores, *limits, dtype=np.int64)
    faces = found.without_axis(0).op("GatherND", kept[:, 2:])
    return graph.model("detector", faces=(faces, ["faces", 15]))


if __name__ == "__main__":
    onnx.save(detector_graph(), DETECTOR_GRAPH)
