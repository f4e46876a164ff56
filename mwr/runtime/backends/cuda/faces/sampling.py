"""Where a look or a cut reads the store: one row of its engine's inputs.

It follows `Picture.part`, which takes the means of cells of pixels and interpolates between those.
For each channel and each axis of the result, `axes` has these, in pixels of the region:

- the first place, and the step to the next;
- a cell's length, and how far a cell's weight reaches;
- how many pixels a place reads, and how many the region has.

`strides` has the distance between two of the region's pixels along each axis, and where it begins.
"""

import math
from typing import Any

from mwr.data.images.pictures import Size
from mwr.faces.alignment import BORDER, LEFT_TO_BLUR, reach, reduction, similarity
from mwr.faces.looks import Cut, Look, View
from mwr.runtime.backends.cuda.faces.store import Held

Row = dict[str, Any]

_MOST_LEFT_TO_BLUR = 2


def look_row(look: Look) -> Row:
    extents = [side + -side % 32 for side in look.size[::-1]]
    return _row(look.view, look.turn) | {"extents": extents}


def cut_row(cut: Cut, patch: int) -> Row:
    """The engine reduces a region to a patch, as `alignment.align` does, and then warps that."""
    side = cut.preprocessing.size
    if cut.landmarks is None:
        left, top, right, bottom = map(round, cut.preprocessing.box(cut.picture))
        times = min(max(1, min(right - left, bottom - top) // side), _MOST_LEFT_TO_BLUR)
        region, size = (left, top, max(right, left + 1), max(bottom, top + 1)), (times * side,) * 2
        factor, shift = complex(times), (times - 1) * (0.5 + 0.5j)
    else:
        factor, shift = similarity(cut.landmarks, cut.preprocessing.landmarks)
        ends = reach(factor, shift, side)
        fitting = math.ceil((ends.max(1) - ends.min(1)).max() / (patch - 2 * BORDER - 1))
        step = max(fitting, int(abs(factor) / LEFT_TO_BLUR))
        region, size, factor, shift = reduction(cut.picture.size, factor, shift, side, step)
    row = _row(View(cut.picture, region, size, (patch, patch)), 0)
    return row | {"similarities": (factor.real, factor.imag, shift.real, shift.imag)}


def _row(view: View, turn: int) -> Row:
    picture, region, axes, strides = view.picture, view.region, [], []
    assert isinstance(picture, Held)
    wide, high = picture.size
    for first, down, across, height, width in picture.channels:
        left, top = region[0] * width // wide, region[1] * height // high
        lengths = -(-region[2] * width // wide) - left, -(-region[3] * height // high) - top
        ways = []
        for n, (cell, far) in enumerate(_filters(lengths, view.size, picture.layout().halves)):
            step = lengths[n] / view.size[n]
            start = (0.5 - view.corner[n]) * step
            rest = cell, far, cell if step == cell else 2 * far, lengths[n]
            backward = start + step * (view.frame[n] - 1), -step, *rest
            ways += [((start, step, *rest), (across, down)[n]), (backward, (across, down)[n])]
        rows, columns = (ways[n] for n in ((2, 0), (1, 2), (3, 1), (0, 3))[turn])
        axes.append((rows[0], columns[0]))
        strides.append((rows[1], columns[1], first + top * down + left * across))
    return {"axes": axes, "strides": strides, "colours": picture.layout().colours}


def _filters(lengths: Size, size: Size, halves: bool) -> list[tuple[float, float]]:
    """A cell's length and its reach, across and down."""
    whole = max(1, min(lengths[0] // size[0], lengths[1] // size[1]))
    if halves:
        return [(cell := each / (each >> whole.bit_length() - 1), cell) for each in lengths]
    if lengths[0] % whole or lengths[1] % whole:
        return [(each // n or 1, max(1, each / n)) for each, n in zip(lengths, size, strict=True)]
    return [(whole, whole)] * 2
