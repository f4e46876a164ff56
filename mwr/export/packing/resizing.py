"""Resizing in a graph.

A picture is bytes, height x width x RGB. Planes are floats, RGB x height x width. A size is a width
and a height.
"""

from collections.abc import Callable

import numpy as np

from mwr.data.images.preprocessing import Preprocessing
from mwr.errors import BundleError
from mwr.graphs.control import either
from mwr.graphs.values import Value, joined


def _sinc(x: Value) -> Value:
    angle = (abs(x) * np.pi).maximum(1e-6)
    return angle.op("Sin") / angle


def _bicubic(x: Value) -> Value:
    x = abs(x).minimum(2)
    return (x < 1).where((1.5 * x - 2.5) * x * x + 1, -0.5 * (x - 1) * (x - 2) * (x - 2))


# Pillow's filters: a pixel's weight by its distance.
_FILTERS: dict[str, Callable[[Value], Value]] = {
    "bilinear": lambda x: (1 - abs(x)).maximum(0),
    "bicubic": _bicubic,
    "lanczos": lambda x: (abs(x) < 3).where(_sinc(x) * _sinc(x / 3), 0),
}
_WIDEST_FILTER = 3


def size_of(picture: Value) -> Value:
    return picture.shape[[1, 0]].astype(np.float32)


def cut(picture: Value, start: Value, end: Value) -> Value:
    return picture.slice(start, end, [1, 0])


def as_picture(planes: Value) -> Value:
    """QuantizeLinear rounds, clips and casts in one pass."""
    return planes.op("QuantizeLinear", 1, dtype=np.uint8).transpose(1, 2, 0)


def _as_planes(picture: Value) -> Value:
    return picture.transpose(2, 0, 1).astype(np.float32)


def prepared(picture: Value, preprocessing: Preprocessing) -> Value:
    """`Preprocessing.__call__`."""
    if (name := preprocessing.filter.lower()) not in _FILTERS:
        raise BundleError(
            f"one file cannot resize with this model's {name} filter: pack it for crops"
        )
    size, side = size_of(picture), picture.like([preprocessing.size] * 2, np.float32)
    kept = size.least() if preprocessing.keep_aspect else size
    spare = (size - kept * (preprocessing.size / preprocessing.resize)) / 2
    # Only the part that the filter reaches becomes floats.
    reach = ((size - 2 * spare) / side).maximum(1) * _WIDEST_FILTER
    skipped = (spare - reach).floor().maximum(0)
    planes = _as_planes(cut(picture, skipped, size - skipped))
    return _filtered(planes, spare - skipped, size - spare - skipped, side, name)


def _filtered(planes: Value, start: Value, end: Value, size: Value, name: str) -> Value:
    """Pillow's `resize` of a box, as two matrix products. Like Pillow, it rounds after each."""
    steps, lengths = (end - start) / size, planes.shape[[2, 1]].astype(np.float32)

    def weights(axis: int) -> Value:
        centres = start[axis] + (size[axis].range() + 0.5) * steps[axis]
        distances = (lengths[axis].range() + 0.5).with_axis(1) - centres
        raw = _FILTERS[name](distances / steps[axis].maximum(1))
        return raw / raw.sum(0)

    narrow = (planes @ weights(0) + 0.5).floor().op("Clip", 0, 255)
    return as_picture((weights(1).transpose(1, 0) @ narrow + 0.5).floor())


def reduced(picture: Value, step: Value) -> Value:
    """Planes with the mean of each square of `step` pixels. The sides are multiples of `step`."""

    def means() -> Value:
        width, one = size_of(picture)[0], step.like(1)
        rows = picture.astype(np.float32).reshape(-1, step, width * 3).sum(1)
        shares = (np.eye(3) / (step * step)).op("Tile", step.whole(joined(step, one)))
        columns = (rows.reshape(-1, step * 3) @ shares).reshape(-1, width / step, 3)
        return (columns + 0.5).floor().transpose(2, 0, 1)

    return either(step > 1, means, lambda: _as_planes(picture))


def scaled(picture: Value, size: Value, exact: bool) -> Value:
    """`Photo.part` of a whole picture: a mean of whole pixels, and then a linear filter.

    Where the sides are no multiples of the mean's square, that filter antialiases. Here it does so
    only if `exact`, which takes too long for a large picture.
    """
    own = size_of(picture)
    step, origin = (own / size).least().floor().maximum(1), own.like([0, 0])
    lacking = (own / step).op("Ceil") * step - own

    def filled() -> Value:
        pads = joined(own.like([0] * 3), lacking[[1, 0]], own.like(0))
        return reduced(picture.op("Pad", own.whole(pads), mode="edge"), step)

    def linear(planes: Value) -> Value:
        # A little more, so that no rounding makes the result a pixel too short.
        scales = joined(own.like([1, 1]), ((size + 1e-3) * step / own)[[1, 0]])
        resized = planes.with_axis(0).op("Resize", None, scales, mode="linear")
        return cut(as_picture(resized.without_axis(0)), origin, size)

    def uneven() -> Value:
        planes = filled()
        return _filtered(planes, origin, own / step, size, "bilinear") if exact else linear(planes)

    return either(lacking.sum() > 0, uneven, lambda: linear(reduced(picture, step)))
