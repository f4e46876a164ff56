"""The search and the alignment for a frame of one size, with no loop and no branch.

Every shape is fixed, so faces that are left out stay as rows whose score is 0.
"""

import math

import numpy as np
from PIL import Image

from mwr.data.images.pictures import Size
from mwr.data.images.preprocessing import Preprocessing
from mwr.export.packing.detection import areas, boxes, same, unbeaten
from mwr.faces import alignment, detection
from mwr.faces.detector_graph import Cells
from mwr.faces.face_graph import grid_of, similarities
from mwr.faces.options import FaceOptions
from mwr.graphs.values import Value, concatenated
from mwr.method.arrays import Array

# The detector gives each face about a dozen times, so it is asked for this many candidates.
_FEWEST_CANDIDATES, _CANDIDATES_FOR_A_FACE = 128, 24
_MOST_TAPS = 4


def largest_faces(planes: Value, frame: Size, most: int) -> Value:
    """The detector's rows for that many faces, the largest first."""
    count = max(_FEWEST_CANDIDATES, _CANDIDATES_FOR_A_FACE * most)
    fine, coarse = detection.whole_sizes(frame)
    reduced = _scaled(planes, frame, fine)
    first = _look("fine/", reduced, fine, frame, count)
    margin = detection.COARSE_MARGIN
    second = _look("coarse/", _scaled(reduced, fine, coarse), coarse, frame, count // 2, margin)
    looks = [first, _without(second, first, detection.UPRIGHT)]
    if detection.fine_scale(*frame) < detection.LEAST_FINE_SCALE:
        half = frame[0] // detection.SMALL_STEP, frame[1] // detection.SMALL_STEP
        small = _look("small/", _scaled(planes, frame, half), half, frame, count)
        looks.append(_without(small, first, FaceOptions.min_score))
    faces = concatenated(looks, 0)
    faces = _greatest(faces, faces[:, 14], None)
    inside = (boxes(faces, faces.like(frame))[:, 2:] < 1).count(1) < 1
    faces = _scored(faces, unbeaten(faces) & (faces[:, 14] > FaceOptions.min_score) & inside)
    return _greatest(faces, (faces[:, 14] > 0).where(areas(faces), -1), [most])


def _greatest(faces: Value, by: Value, most: list[int] | None) -> Value:
    return faces[by.with_axis(0).sorted(most)[1].without_axis(0)]


def _scored(faces: Value, kept: Value) -> Value:
    score = faces[:, 14:] * kept.astype(np.float32).with_axis(1)
    return concatenated([faces[:, :14], score], 1)


def _without(faces: Value, others: Value, least_score: float) -> Value:
    known = same(faces, others) & (others[:, 14] >= least_score)
    return _scored(faces, known.count(1) < 1)


def _look(
    prefix: str, planes: Value, size: Size, frame: Size, count: int, margin: int = 0
) -> Value:
    right, below = (margin + -(side + 2 * margin) % 32 for side in size)
    canvas = planes[:, [2, 1, 0]].op(
        "Pad", planes.whole([0, 0, margin, margin, 0, 0, below, right])
    )
    cells = math.prod(-(-(side + 2 * margin) // 32) for side in size) * 21
    faces = Cells(canvas, prefix=prefix).best([min(count, cells)]).without_axis(0)
    return (faces - ([margin] * 14 + [0])) * [*[frame[n] / size[n] for n in (0, 1)] * 7, 1]


def _scaled(planes: Value, own: Size, size: Size) -> Value:
    """`Photo.part` of a whole picture."""
    step = max(1, min(own[0] // size[0], own[1] // size[1]))
    if own[0] % step or own[1] % step:
        narrow = _rounded(planes @ _pillows_weights(own[0], size[0], step))
        return _rounded(_pillows_weights(own[1], size[1], step).T @ narrow)
    if step > 1:
        planes = _rounded(planes.op("AveragePool", kernel_shape=[step] * 2, strides=[step] * 2))
    sizes = planes.whole([1, 3, size[1], size[0]])
    return _rounded(planes.op("Resize", None, None, sizes, mode="linear"))


def _pillows_weights(length: int, new: int, step: int) -> Array:
    """Of each pixel in each new one. Its filter is linear, so it gives them when asked."""
    each = Image.fromarray(np.eye(length, dtype=np.float32)).reduce((step, 1))
    box = 0, 0, length / step, length
    return np.asarray(each.resize((new, length), Image.Resampling.BILINEAR, box))


def _rounded(planes: Value) -> Value:
    return (planes + 0.5).floor()


def crops_of(planes: Value, faces: Value, frame: Size, most: int, prepare: Preprocessing) -> Value:
    """The encoder's input for each, as floats.

    To blur the frame anew for each face would cost too much. So a crop is the mean of a few, which
    are shifted apart as far as gives the same blur.
    """
    side, fits = prepare.size, similarities(faces[:, 4:14], prepare.landmarks)
    taps = min(max(2, math.ceil(min(frame) / side / alignment.LEFT_TO_BLUR)), _MOST_TAPS)
    steps = (np.arange(taps) - (taps - 1) / 2) / np.arange(taps).std()
    shifts = np.array([(0, 0, x, y) for x in steps for y in steps])
    excess = ((fits[:, :2] * fits[:, :2]).sum(1) - 1).maximum(0)
    shifted = fits.with_axis(1) + (alignment.BLUR * excess.op("Sqrt")).with_axis(1, 2) * shifts
    grid = grid_of(planes, shifted.reshape(-1, 4), planes.like(np.arange(side)))
    sampling = {"mode": "bicubic", "padding_mode": "border"}
    samples = planes.op("GridSample", grid.reshape(1, -1, side, 2), **sampling)
    means = samples.reshape(3, most, taps**2, side * side).sum(2) / taps**2
    return _rounded(means).clip(0, 255).transpose(1, 2, 0).reshape(most, side, side, 3)
