"""Cut a face out of a picture, with its eyes, nose and mouth where the model expects them."""

import cmath
import math

import numpy as np

from mwr.data.images.loading import Pixels
from mwr.data.images.pictures import Picture, Region, Size
from mwr.data.images.preprocessing import Preprocessing
from mwr.faces.looks import Cut
from mwr.method.arrays import Array

# With this much blur, a warp is as sharp as the bicubic resize that a model's crops went through.
BLUR = 0.37
# A far larger face is first reduced by a whole factor, which leaves the blur few pixels. It stays
# at least this many times too large, and keeps a border of this many pixels for the filters.
LEFT_TO_BLUR, BORDER = 1.5, 4
# How far a crop's face may lie from the template: in log scale, in radians, and in shares of the
# side. The detector finds 99.5% of UTKFace's crops within these.
SQUARE, SCALE, TURN, SHIFT = 1.1, 0.25, 0.25, 0.1


def similarity(points: Array, targets: Array) -> tuple[complex, complex]:
    """The turn, scale and shift that take the targets nearest to the points.

    As complex numbers that is a line: point = factor * target + shift.
    """
    centred = targets - targets.mean()
    factor = complex(np.vdot(centred, points) / np.vdot(centred, centred))
    return factor, complex(points.mean() - factor * targets.mean())


def lies_on_template(points: Array, size: Size, preprocessing: Preprocessing) -> bool:
    """Whether a picture with these landmarks is a crop, as the model's own images were."""
    if not 1 / SQUARE <= size[0] / size[1] <= SQUARE:
        return False
    targets = np.array(preprocessing.face_template) @ [1, 1j]
    shares = points.real / size[0] + 1j * points.imag / size[1]
    change = cmath.log(similarity(shares, targets)[0] or 1e-9)
    shift = abs(shares.mean() - targets.mean())
    return bool(abs(change.real) < SCALE and abs(change.imag) < TURN and shift < SHIFT)


def cut_out(cut: Cut) -> Pixels:
    prepare = cut.preprocessing
    if cut.landmarks is None:
        return prepare(cut.picture.image())
    return align(cut.picture, cut.landmarks, prepare.landmarks, prepare.size)


def reach(factor: complex, shift: complex, side: int) -> Array:
    """The x and the y of the corners of a crop with that `similarity`, in the picture."""
    corners = factor * side * np.array([0, 1, 1j, 1 + 1j]) + shift
    return np.array([corners.real, corners.imag])


def reduction(
    size: Size, factor: complex, shift: complex, side: int, step: int
) -> tuple[Region, Size, complex, complex]:
    """What a crop reads of a picture, its size in squares of `step` pixels, and its similarity."""
    ends, limit, step = reach(factor, shift, side), np.array(size), max(1, min(step, *size))
    start = np.clip(ends.min(1) - BORDER * step, 0, limit - step).astype(int)
    end = np.clip(ends.max(1) + BORDER * step, start + step, limit).astype(int)
    (left, top), (width, height) = start.tolist(), ((end - start) // step).tolist()
    region = left, top, left + width * step, top + height * step
    shift = (shift - complex(left, top) - (step - 1) * (0.5 + 0.5j)) / step
    return region, (width, height), factor / step, shift


def align(picture: Picture, points: Array, targets: Array, side: int) -> Pixels:
    """A square in which the picture's points lie at the targets. Both count pixels' centres."""
    import cv2  # Only here, since a model of whole pictures starts sooner without it.

    factor, shift = similarity(points, targets)
    step = int(abs(factor) / LEFT_TO_BLUR)
    part, size, factor, shift = reduction(picture.size, factor, shift, side, step)
    region = picture.part(part, size)
    if abs(factor) > 1:
        region = cv2.GaussianBlur(region, (5, 5), BLUR * math.sqrt(abs(factor) ** 2 - 1) + 1e-6)  # type: ignore[assignment]
    matrix = np.array(
        [[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]]
    )
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    warped = cv2.warpAffine(region, matrix, (side, side), None, flags, cv2.BORDER_REPLICATE)
    return np.asarray(warped, np.uint8)
