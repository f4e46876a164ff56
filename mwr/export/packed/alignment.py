"""`mwr.faces.alignment` in a graph. A complex number is a pair here, and landmarks are 5 x 2."""

import numpy as np

from mwr.data.preprocessing import Preprocessing
from mwr.export.packed.resizing import as_picture, cut, prepared, reduced, size_of
from mwr.export.packed.values import Value, either, joined
from mwr.faces import alignment
from mwr.method.arrays import Array


def face_pixels(
    photo: Value, points: Value, preprocessing: Preprocessing, keep_crops: bool
) -> Value:
    """The encoder's input for one face, as `FaceFinder.aligned` makes it."""

    def warped() -> Value:
        return _aligned(photo, points, preprocessing.landmarks, preprocessing.size)

    if not keep_crops:
        return warped()
    is_crop = _lies_on_template(points, size_of(photo), preprocessing)
    return either(is_crop, lambda: prepared(photo, preprocessing), warped)


def _pairs(numbers: Array) -> Array:
    return np.stack([numbers.real, numbers.imag], axis=-1)


def _length(pair: Value) -> Value:
    return (pair * pair).sum().op("Sqrt")


def _matrix(factor: Value) -> Value:
    """A pair times this is that pair times the complex factor."""
    return factor[[[0, 1], [1, 0]]] * [[1, 1], [-1, 1]]


def _similarity(points: Value, targets: Array) -> tuple[Value, Value]:
    centred = targets - targets.mean()
    shares = centred / np.vdot(centred, centred).real
    factor = joined(*((points * _pairs(each)).sum() for each in (shares, 1j * shares)))
    return factor, points.sum(0) / len(targets) - _pairs(targets.mean()) @ _matrix(factor)


def _lies_on_template(points: Value, size: Value, preprocessing: Preprocessing) -> Value:
    targets, shares = np.array(preprocessing.face_template) @ [1, 1j], points / size
    factor = _similarity(shares, targets)[0]
    shift = _length(shares.sum(0) / len(targets) - _pairs(targets.mean()))
    lies: Value = (
        (size.greatest() / size.least() <= alignment.SQUARE)
        & (abs(_length(factor).op("Log")) < alignment.SCALE)
        & (factor[0] > _length(factor) * np.cos(alignment.TURN))
        & (shift < alignment.SHIFT)
    )
    return lies


def _aligned(photo: Value, points: Value, targets: Array, side: int) -> Value:
    (factor, shift), limit = _similarity(points, targets), size_of(photo)
    corners = (_pairs(side * np.array([0, 1, 1j, 1 + 1j])) @ _matrix(factor) + shift).transpose(
        1, 0
    )
    step = (_length(factor) / alignment.LEFT_TO_BLUR).floor().clip(1, limit.least())
    start = (corners.least() - alignment.BORDER * step).clip(0, limit - step).floor()
    end = (corners.greatest() + alignment.BORDER * step).clip(start + step, limit).floor()
    size = ((end - start) / step).floor()
    region = reduced(cut(photo, start, start + size * step), step).with_axis(0)
    factor, shift = factor / step, (shift - start - (step - 1) / 2) / step
    region = either(_length(factor) > 1, lambda: _blurred(region, _length(factor)), lambda: region)
    # GridSample counts from -1 at one edge of the region to 1 at the other.
    matrix, shift = _matrix(factor) * 2 / size, (2 * shift + 1) / size - 1
    places = np.arange(side)[:, None]
    across, down = places * matrix[0] + shift, (places * matrix[1]).with_axis(1)
    grid = joined(across).op("Add", down.op("Tile", down.whole([1, side, 1])).reshape(side, -1))
    warped = region.op(
        "GridSample", grid.reshape(1, side, side, 2), mode="bicubic", padding_mode="border"
    )
    return as_picture(warped.without_axis(0))


def _blurred(planes: Value, scale: Value) -> Value:
    """OpenCV's `GaussianBlur` of 5 x 5 pixels."""
    spread = alignment.BLUR * (scale * scale - 1).op("Sqrt") + 1e-6
    weights = (-0.5 * np.arange(-2, 3) ** 2 / (spread * spread)).op("Exp")
    weights = (weights / weights.sum()).op("Tile", planes.whole([3]))
    planes = planes.op("Pad", planes.whole([0, 0, 2, 2] * 2), mode="edge")
    for shape in ((1, 5), (5, 1)):
        planes = planes.op("Conv", weights.reshape(3, 1, *shape), group=3)
    return planes
