"""The few fixed sizes at which the GPU looks and cuts. Each is one engine."""

from pathlib import Path

from mwr.data.images.pictures import Size
from mwr.faces.detection import CLOSE_SIDE
from mwr.faces.options import YUNET
from mwr.faces.yunet import reading_detector
from mwr.files import atomic_file, cache_folder, checksum
from mwr.runtime.backends.cuda.plan import Graph

WIDEN, LOOK, CUT = (Path(__file__).with_name(f"{name}.onnx") for name in ("widen", "look", "cut"))

STORE_LENGTH = 1 << 27
"""In bytes of pictures, each of which takes two. It holds one of 44 megapixels."""
STAGE_LENGTH = 1 << 22
"""So many go into the store at a time: a 1080p frame as its decoder gives it."""
PATCH_SIDES = 2.5
"""A face is reduced until it fits a square of this many times the crop's side, and then warped."""

# A look gets the first canvas that holds it, with those batch sizes and so many taps: the pixels
# that are read on each side of a place. They hold every size that a search asks for, in each turn.
_CANVASES = {
    (CLOSE_SIDE, CLOSE_SIDE): ((2, 16), 4),
    (384, 384): ((1, 4), 2),
    (704, 704): ((1,), 2),
    (1216, 704): ((1,), 2),
    (1216, 1216): ((1,), 2),
}
_CUT_BATCHES, _CUT_TAPS = (1, 8), 2
_PIXELS_FOR_A_CANDIDATE, _MOST_CANDIDATES = 288, 3840  # The second is TensorRT's limit.


class FacePlan:
    def __init__(self, side: int, detector: Path = YUNET) -> None:
        self.side, self.patch = side, round(PATCH_SIDES * side)
        self.widen = Graph("widen", WIDEN, checksum(WIDEN), (("bytes", (STAGE_LENGTH,)),))
        look, self.looks = _look_file(detector), dict[Size, dict[int, Graph]]()
        for canvas, (batches, taps) in _CANVASES.items():
            best = min(_MOST_CANDIDATES, canvas[0] * canvas[1] // _PIXELS_FOR_A_CANDIDATE)
            self.looks[canvas] = {
                n: _sampling("look", look, n, canvas, taps, best=(best,), extents=(n, 2))
                for n in batches
            }
        patch = self.patch, self.patch
        self.cuts = {
            n: _sampling("cut", CUT, n, patch, _CUT_TAPS, similarities=(n, 4), side=(side,))
            for n in _CUT_BATCHES
        }

    @property
    def graphs(self) -> list[Graph]:
        looks = [graph for each in self.looks.values() for graph in each.values()]
        return [self.widen, *looks, *self.cuts.values()]

    def canvas_for(self, size: Size) -> Size:
        return next(each for each in self.looks if size[0] <= each[0] and size[1] <= each[1])


def _sampling(
    kind: str, path: Path, batch: int, size: Size, taps: int, **more: tuple[int, ...]
) -> Graph:
    shapes: dict[str, tuple[int, ...]] = {
        "axes": (batch, 3, 2, 6),
        "strides": (batch, 3, 3),
        "colours": (batch, 3, 4),
    }
    shapes |= {"store": (STORE_LENGTH,), "columns": size[:1], "rows": size[1:], "taps": (taps,)}
    return Graph(kind, path, checksum(path), tuple((shapes | more).items()))


def _look_file(detector: Path) -> Path:
    if detector == YUNET:
        return LOOK
    with reading_detector(detector):
        from mwr.runtime.backends.cuda.faces.graphs import look_graph

        content = look_graph(detector).SerializeToString()
    with atomic_file(path := cache_folder() / f"look-{checksum(detector)[:16]}.onnx") as scratch:
        scratch.write_bytes(content)
    return path
