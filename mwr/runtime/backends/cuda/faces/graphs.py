"""The graphs of the GPU's detector. Each takes its sizes from its inputs' shapes.

An engine has fixed shapes, and pictures have any. So all pictures lie in one flat tensor, the
store, and each row of a batch says where its pixels are. That also lets pictures share a batch.
The runtime ships these graphs as files. `python -m mwr.runtime.backends.cuda.faces.graphs` writes
them again.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

from mwr.faces.detector_graph import Cells
from mwr.faces.face_graph import blurred, tone_of, warped
from mwr.faces.options import YUNET
from mwr.graphs.models import BATCH
from mwr.graphs.values import Graph, Value, concatenated


def widen_graph() -> onnx.ModelProto:
    """TensorRT cannot gather uint8, so the store holds each byte in FP16."""
    given = Graph().input("bytes", np.uint8, ["length"])
    return given.graph.model("widen", values=(given.astype(np.float16), ["length"]))


def look_graph(yunet: Path = YUNET) -> onnx.ModelProto:
    planes, inside = _sampled(graph := Graph())
    count = graph.input("best", np.float32, ["best"]).shape
    extents = graph.input("extents", np.float32, [BATCH, 2])
    faces = Cells(planes[:, [2, 1, 0]] * inside, yunet, extents=extents).best(count)
    return graph.model("look", faces=(faces, [BATCH, "best", 15]))


def cut_graph() -> onnx.ModelProto:
    planes, _ = _sampled(graph := Graph())
    similarities = graph.input("similarities", np.float32, [BATCH, 4])
    places = graph.input("side", np.float32, ["side"])
    crops = _rounded(warped(blurred(planes, similarities), similarities, places))
    pixels = crops.transpose(0, 2, 3, 1).astype(np.uint8)
    tones = concatenated([each.with_axis(1) for each in tone_of(crops)], 1)
    return graph.model("cut", crops=(pixels, [BATCH, "side", "side", 3]), tones=(tones, [BATCH, 4]))


def _sampled(graph: Graph) -> tuple[Value, Value]:
    """RGB planes of the regions that `sampling.py` describes, and 1 where they lie inside those."""
    store = graph.input("store", np.float16, ["length"])
    axes = graph.input("axes", np.float32, [BATCH, 3, 2, 6])
    strides = graph.input("strides", np.int32, [BATCH, 3, 3]).with_axis(3, 4, 5)
    colours = graph.input("colours", np.float32, [BATCH, 3, 4]).with_axis(3, 4)
    taps = graph.input("taps", np.float32, ["taps"]).with_axis(1)
    down, across = (
        _Axis(axes[:, :, n], graph.input(name, np.float32, [name]), taps)
        for n, name in enumerate(("rows", "columns"))
    )
    # The axes are the batch, the channel, the row's side and tap, the column's, and the place.
    rows = down.pixels * strides[:, :, 0] + strides[:, :, 2]
    places = rows.with_axis(4, 5, 7) + (across.pixels * strides[:, :, 1]).with_axis(2, 3, 6)
    values = store.op("Gather", places).astype(np.float32) * across.weights.with_axis(2, 3, 6)
    means = ((values.sum(5) * down.weights.with_axis(4, 6)).sum(3) + 0.501).floor()
    # One grey level moves the landmarks, so this rounds as OpenCV's linear filter for bytes does.
    lines = ((means * across.shares.with_axis(2, 4)).sum(3) * 128).floor() / 128
    channels = _rounded((lines * down.shares.with_axis(4) * 4).floor().sum(2) / 4)
    mixed = (colours[:, :, n] * channels[:, n : n + 1] for n in range(3))
    inside = down.inside.with_axis(3) * across.inside.with_axis(2)
    return _rounded(sum(mixed, colours[:, :, 3])), inside


class _Axis:
    """The pixels that each place reads on its two sides, their weights, and each side's share.

    Where the taps are fewer than those pixels, they are spread over them.
    """

    def __init__(self, axis: Value, places: Value, taps: Value) -> None:
        first, step, cell, reach, span, length = (
            axis[:, :, n].with_axis(2, 3, 4) for n in range(6)
        )
        centres, spacing = first + step * places, span / (2 * taps.shape[0].astype(np.float32))
        middles = (span > cell).where((centres / cell + 0.5).floor() * cell, centres)
        at = (middles + (taps + 0.5) * [[[-1]], [[1]]] * spacing.maximum(1) + 1e-3).floor()
        own = (at / cell).floor()
        part = ((own + 1) * cell - at).minimum(1)  # The rest of the pixel is in the next cell.
        near, far = ((1 - abs((own + n) * cell - centres) / reach).maximum(0) for n in (0.5, 1.5))
        weights = part * near + (1 - part) * far + 1e-9
        sums = weights.sum(3)
        self.pixels, self.weights = (
            at.clip(0, length - 1).astype(np.int32),
            weights / sums.with_axis(3),
        )
        self.shares = (sums / sums.sum(2).with_axis(2) * 2048 + 0.5).floor() / 2048
        self.inside = (abs(centres - length / 2) < length / 2).count(2, 3)[:, :1]


def _rounded(planes: Value) -> Value:
    return (planes + 0.5).floor().clip(0, 255)


GRAPHS: dict[str, Callable[[], onnx.ModelProto]] = {
    "widen": widen_graph,
    "look": look_graph,
    "cut": cut_graph,
}

if __name__ == "__main__":
    for name, make in GRAPHS.items():
        onnx.save(make(), Path(__file__).with_name(f"{name}.onnx"))
