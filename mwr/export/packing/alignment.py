"""`mwr.faces.alignment` in a graph. A complex number is a pair here, and landmarks are 5 x 2."""

import numpy as np

from mwr.data.images.preprocessing import Preprocessing
from mwr.export.packing.resizing import as_picture, cut, prepared, reduced, size_of
from mwr.faces import alignment
from mwr.faces.face_graph import blurred, moved, similarities, warped
from mwr.graphs.control import either
from mwr.graphs.values import Value, concatenated, joined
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


def _length(pair: Value) -> Value:
    return (pair * pair).sum().op("Sqrt")


def _lies_on_template(points: Value, size: Value, preprocessing: Preprocessing) -> Value:
    targets, shares = np.array(preprocessing.face_template) @ [1, 1j], points / size
    factor = similarities(shares.reshape(1, 10), targets)[0][:2]
    shift = _length(shares.sum(0) / len(targets) - [targets.mean().real, targets.mean().imag])
    lies: Value = (
        (size.greatest() / size.least() <= alignment.SQUARE)
        & (abs(_length(factor).op("Log")) < alignment.SCALE)
        & (factor[0] > _length(factor) * np.cos(alignment.TURN))
        & (shift < alignment.SHIFT)
    )
    return lies


def _aligned(photo: Value, points: Value, targets: Array, side: int) -> Value:
    fit, limit = similarities(points.reshape(1, 10), targets), size_of(photo)
    factor, shift = fit[0][:2], fit[0][2:]
    corners = concatenated(moved(side * np.array([0, 1, 1j, 1 + 1j]), fit), 0)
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
