"""Windows: the two reference ranks that an estimate is compared with."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from mwr.errors import InputError
from mwr.method.arrays import Array

Span = tuple[int, int]

# The head scores every window at once, and there can be one for each integer in the range.
MAX_RANKS = 1024


class Scale(Struct, frozen=True, forbid_unknown_fields=True):
    """The axis on which rho is linear: the rank, or the log of the rank plus an offset."""

    geometric: bool = False
    offset: int = 0

    def position(self, rank: float) -> float:
        return math.log(rank + self.offset) if self.geometric else rank

    def positions(self, ranks: Array) -> Array:
        return np.log(ranks + self.offset) if self.geometric else ranks

    def middle_and_half(self, lower: int, upper: int) -> tuple[float, float]:
        """The paper's mu and tau for a pair of reference ranks."""
        low, high = self.position(lower), self.position(upper)
        return (low + high) / 2, (high - low) / 2

    def rho(self, rank: float, lower: int, upper: int) -> float:
        middle, half = self.middle_and_half(lower, upper)
        return (self.position(rank) - middle) / half


def check_range(ranks: Sequence[int]) -> None:
    lowest, highest = min(ranks), max(ranks)
    if lowest == highest:
        raise InputError(f"every image has rank {lowest}: a window needs two different ranks")
    if highest - lowest >= MAX_RANKS:
        raise InputError(
            f"the ranks run from {lowest} to {highest}, and the limit is a range of {MAX_RANKS}: "
            "look for a mistyped rank, or use a coarser unit"
        )


def centred_window(estimate: int, ranks: Sequence[int], scale: Scale, tau: float) -> Span:
    """Our rule: tau to each side, shifted inward at the ends, on ranks that have references.

    The estimate lies strictly inside wherever the range allows, so a walk can go either way.
    """
    estimate = min(max(estimate, ranks[0]), ranks[-1])  # An end of the range can lack a reference.
    first, last = scale.position(ranks[0]), scale.position(ranks[-1])
    start = max(first, min(scale.position(estimate) - tau, last - 2 * tau))
    below = [rank for rank in ranks if rank < estimate] or [ranks[0]]
    above = [rank for rank in ranks if rank > estimate] or [ranks[-1]]
    return (
        min(below, key=lambda rank: abs(scale.position(rank) - start)),
        min(above, key=lambda rank: abs(scale.position(rank) - start - 2 * tau)),
    )


def authors_window(estimate: int, ranks: Sequence[int], tau: float) -> Span:
    """The rule of the authors' code, which places the upper end from the lower one."""
    if ranks[0] < 1:
        raise InputError(
            f"the authors' windows take the log of a rank, and the list has rank {ranks[0]}: "
            "remove the references below 1"
        )
    lower = min(ranks, key=lambda rank: abs(math.log(estimate) - math.log(rank) - tau))
    target = min(ranks[-1], math.ceil(lower * math.exp(2 * tau)))
    upper = min(ranks, key=lambda rank: abs(rank - target))
    if lower >= upper:
        raise InputError(
            f"the ranks are too thin to make a window for the estimate {estimate}: both of its "
            f"ends fall on {lower}. Add references at the ranks around {lower}"
        )
    return lower, upper
