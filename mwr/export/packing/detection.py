"""`FaceFinder.search` in a graph: its looks at the whole of the upright photo.

A face is a row as the detector's graph gives it: its box's two corners, five landmarks, its score.
"""

import numpy as np
import onnx

from mwr.export.packing.resizing import scaled, size_of
from mwr.faces import detection
from mwr.faces.looks import SAME_SHARE
from mwr.faces.options import DETECTOR_GRAPH, FaceOptions
from mwr.graphs.control import either
from mwr.graphs.values import Value, joined


def found_faces(photo: Value) -> Value:
    """Every face, the largest first."""
    size = size_of(photo)
    by_area = (detection.FINE_PIXELS / (size[0] * size[1])).op("Sqrt")
    scale = by_area.minimum(detection.FINE_SIDE / size.greatest()).minimum(detection.FINE_SCALE)
    fine = scaled(photo, _times(size, scale), exact=False)
    first = _look("fine/", fine, size, 0)
    sure = first[:, 14] >= detection.UPRIGHT
    large = _sides(first) > detection.LARGE_SHARE * size.greatest()

    def with_second_look() -> Value:
        scale = (detection.COARSE_SIDE / size_of(fine).greatest()).maximum(detection.COARSE_SHARE)
        coarse = scaled(fine, _times(size_of(fine), scale), exact=True)
        second = _look("coarse/", coarse, size, detection.COARSE_MARGIN)
        known = same(second, _those(first, sure)).count(1) > 0
        return first.op("Concat", _those(second, ~known), axis=0)

    faces = either((large & sure.with_axis(1)).count() > 0, lambda: first, with_second_look)
    faces = faces[faces[:, 14].sorted()[1]]
    faces = _those(faces, unbeaten(faces))

    def with_small_ones() -> Value:
        half = scaled(photo, _times(size, size.like(1 / detection.SMALL_STEP)), exact=False)
        small = _look("small/", half, size, 0)
        return faces.op("Concat", _those(small, same(small, faces).count(1) < 1), axis=0)

    faces = either(scale < detection.LEAST_FINE_SCALE, with_small_ones, lambda: faces)
    faces = _those(faces, (boxes(faces, size)[:, 2:] < 1).count(1) < 1)
    return faces[areas(faces).sorted()[1]]


def boxes(faces: Value, size: Value) -> Value:
    """Each one's x, y, width and height, in whole pixels inside the photo."""
    least, most = (corner.clip(0, size) for corner in (faces[:, :2], faces[:, 2:4]))
    return least.op("Concat", most - least, axis=1).op("Round")


def _times(size: Value, scale: Value) -> Value:
    return (size * scale).op("Round").maximum(1)


def _look(prefix: str, picture: Value, size: Value, margin: int) -> Value:
    """The faces of a scaled copy, in the pixels of the photo, which has that size."""
    framed = picture.op("Pad", picture.whole([margin, margin, 0] * 2)) if margin else picture
    inputs = {"picture": framed, "least_score": size.like(FaceOptions.min_score)}
    faces = picture.graph.include(onnx.load(DETECTOR_GRAPH), prefix, inputs)["faces"]
    scale = size / size_of(picture)
    return (faces - ([margin] * 14 + [0])) * joined(scale[[0, 1] * 7], size.like(1))


def _those(faces: Value, wanted: Value) -> Value:
    return faces[wanted.op("NonZero", dtype=np.int64)[0]]


def _sides(faces: Value) -> Value:
    return faces[:, 2:4] - faces[:, :2]


def areas(faces: Value) -> Value:
    sides = _sides(faces)
    return sides[:, 0] * sides[:, 1]


def same(rows: Value, columns: Value) -> Value:
    """`Detection.is_same`, for each pair."""
    least = rows[:, :2].with_axis(1).maximum(columns[:, :2])
    shared = (rows[:, 2:4].with_axis(1).minimum(columns[:, 2:4]) - least).maximum(0)
    smaller = areas(rows).with_axis(1).minimum(areas(columns))
    return shared[:, :, 0] * shared[:, :, 1] > SAME_SHARE * smaller


def unbeaten(faces: Value) -> Value:
    """Which ones `distinct` keeps, of faces that have the surest first."""
    places = faces.shape[0].range()
    beaten = same(faces, faces) & (places.with_axis(1) > places)
    kept = beaten.count(1) < 1
    # A face that was left out hides no other. After an odd number of rounds, no two are the same.
    for _ in range(2):
        kept = (beaten & kept).count(1) < 1
    return kept
