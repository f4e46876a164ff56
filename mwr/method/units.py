"""Labels that are not small whole numbers, such as prices or weights.

The method needs a whole number for every rank, and a window for each. So such labels get a grid of
values. The method works on places in that grid, 0, 1, 2 and so on, and results are turned back.
"""

import math
import statistics
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from msgspec import Struct

from mwr.errors import InputError
from mwr.method.arrays import Array
from mwr.method.windows import MAX_RANKS

Rank = int | float
"""A whole number, unless the model was trained on labels with fractions."""

_MOST_STEPS = 200


class Units(Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    """Each method takes a number or an array. With no values, it returns that as it is."""

    values: tuple[Rank, ...] = ()
    """The label at each place of the grid."""

    def __post_init__(self) -> None:
        if not all(low < high for low, high in pairwise(self.values)):
            raise ValueError("the values of the ranks must rise")

    def __bool__(self) -> bool:
        return bool(self.values)

    @cached_property
    def _grid(self) -> tuple[Array, Array]:
        return np.arange(len(self.values)), np.array(self.values)

    def rank(self, place: Any) -> Any:
        """The label at a whole place."""
        if not self.values:
            return place
        return self._grid[1][place] if isinstance(place, np.ndarray) else self.values[place]

    def value(self, place: Any) -> Any:
        """The label at any place, also between two of the grid's."""
        return _interpolate(place, *self._grid) if self.values else place

    def place(self, label: Any) -> Any:
        """The reverse of `value`. A label beyond the grid gets the place of its end."""
        return _interpolate(label, *self._grid[::-1]) if self.values else label

    def nearest(self, label: Rank) -> int:
        return math.floor(float(self.place(label)) + 0.5)


def _interpolate(at: Any, known: Array, results: Array) -> Any:
    found = np.interp(at, known, results)
    return found if np.ndim(at) else float(found)


def choose_units(labels: Sequence[Rank]) -> Units:
    """No grid for whole numbers in a short range. Otherwise one of about 100 to 200 steps."""
    present = sorted(set(labels))
    lowest, highest = present[0], present[-1]
    if lowest == highest:
        raise InputError(f"every image has rank {lowest}: a window needs two different ranks")
    if highest - lowest < MAX_RANKS and all(label % 1 == 0 for label in present):
        return Units()
    exact = [Decimal(str(label)) for label in present]
    step = _common_step(exact)
    if (exact[-1] - exact[0]) / step <= _MOST_STEPS:
        return _even_grid(exact[0], exact[-1], step)
    middle = statistics.median(labels)
    if lowest > 0 and highest > 10 * lowest:
        # Prices crowd at the low end, where an even grid would hardly tell them apart.
        on_log = math.log(middle / lowest) / math.log(highest / lowest)
        if abs(on_log - 0.5) < abs((middle - lowest) / (highest - lowest) - 0.5):
            spaced = np.geomspace(lowest, highest, _MOST_STEPS)
            inner = {Decimal(f"{value:.3g}") for value in spaced}
            return _grid({exact[0], exact[-1], *(v for v in inner if exact[0] < v < exact[-1])})
    least = (exact[-1] - exact[0]) / _MOST_STEPS
    power = Decimal(10) ** least.adjusted()
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
    wide = _even_grid((exact[0] // step - 1) * step, (exact[-1] // step + 1) * step, step)
    return Units(wide.values[wide.nearest(lowest) : wide.nearest(highest) + 1])


def _common_step(labels: Sequence[Decimal]) -> Decimal:
    """The greatest step on which all labels lie, such as the half of half stars."""
    finest = Decimal(10) ** min(int(label.as_tuple().exponent) for label in labels)
    return math.gcd(*(int((label - labels[0]) / finest) for label in labels)) * finest


def _even_grid(lowest: Decimal, highest: Decimal, step: Decimal) -> Units:
    return _grid({lowest + place * step for place in range(int((highest - lowest) / step) + 1)})


def _grid(values: set[Decimal]) -> Units:
    kind = int if all(value % 1 == 0 for value in values) else float
    return Units(tuple(sorted({kind(value) for value in values})))
