"""`mwr.faces.alignment` in a graph. A complex number is a pair here, and landmarks are 5 x 2."""

import numpy as np

from mwr.data.images.preprocessing import Preprocessing
from mwr.export.packing.resizing import as_picture, cut, prepared, reduced, size_of
from mwr.faces import alignment
from mwr.faces.warp_graph import blurred, warped
from mwr.graphs.control import either
from mwr.graphs.values import Value, joined
from mwr.method.arrays import Array


def face_pixels(
    photo: Value, points: Value, preprocessing: Preprocessing, keep_crops: bool
) -> Value:
    """The encoder's input for one face, as `FaceFinder.aligned` makes it."""

    def aligned() -> Value:
        return _aligned(photo, points, preprocessing.landmarks, preprocessing.size)

    if not keep_crops:
        return aligned()
    is_crop = _lies_on_template(points, size_of(photo), preprocessing)
    return either(is_crop, lambda: prepared(photo, preprocessing), aligned)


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
    similarity = joined(factor, shift).with_axis(0)
    soft = either(_length(factor) > 1, lambda: blurred(region, similarity), lambda: region)
    places = soft.like(np.arange(side))
    return as_picture(warped(soft, similarity, places).without_axis(0))
