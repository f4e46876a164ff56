"""Labels that stand for "unknown", such as an age of 999, or that were mistyped."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise

from mwr.data.lists.samples import Sample
from mwr.errors import InputError
from mwr.method.units import Rank
from mwr.method.windows import MAX_RANKS

_PLACEHOLDER = re.compile(r"-?9+[89]|255|65535")
# How many times the others' range a stray lies beyond them. Prices and counts have long tails.
_FOR_PLACEHOLDER, _FOR_SHORT_RANGE, _FOR_LONG_RANGE = 1.5, 5, 10
_MOST_SHARE = 0.2


def check_strays(samples: Sequence[Sample], known: Sequence[Rank] = ()) -> None:
    """`known` has the ends of a model's range. Nothing between those is a stray."""
    labels = sorted(sample.label for sample in samples)
    present = sorted({*labels, *known})
    for index, (low, high) in enumerate(pairwise(present)):
        above, below = len(labels) - bisect_left(labels, high), bisect_right(labels, low)
        for stray, count, (first, last), others in (
            (high, above, (present[0], low), index + 1),
            (low, below, (high, present[-1]), len(present) - index - 1),
        ):
            usual = _FOR_SHORT_RANGE if last - first < MAX_RANKS / 8 else _FOR_LONG_RANGE
            factor = _FOR_PLACEHOLDER if _PLACEHOLDER.fullmatch(str(stray)) else usual
            told = all(first <= end <= last for end in known) and (known or others >= 3)
            if told and count <= _MOST_SHARE * len(labels) and high - low > factor * (last - first):
                row = next(sample for sample in samples if sample.label == stray)
                raise InputError(
                    f"row {row.row} ({row.name}): the rank {stray} lies far from all others, which "
                    f"run from {first} to {last}. Correct it, or leave out its rows if it means "
                    "that the rank is unknown"
                )
