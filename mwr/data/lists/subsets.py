"""Parts of a label list: one with the variety of its ranks, and the rows that get a copy."""

import math
import zlib
from collections import Counter
from collections.abc import Sequence

import numpy as np

from mwr.data.lists.samples import Sample
from mwr.errors import InputError

POOR_SHARE = 0.25
"""How many poor copies training and calibration take for each ordinary picture."""


def stratified_sample(samples: Sequence[Sample], most: int | None, seed: int = 0) -> list[Sample]:
    """A seeded sample that keeps every rank, and otherwise the ranks' proportions."""
    if most is None or len(samples) <= most:
        return list(samples)
    counts = Counter(sample.rank for sample in samples)
    if most < len(counts):
        raise InputError(f"{most} references are too few for {len(counts)} ranks: each needs one")
    seen: Counter[int] = Counter()
    turn = {}
    for index in np.random.default_rng(seed).permutation(len(samples)):
        rank = samples[index].rank
        turn[index] = seen[rank] / counts[rank]
        seen[rank] += 1
    return [samples[index] for index in sorted(sorted(turn, key=turn.__getitem__)[:most])]


def spread(samples: Sequence[Sample], count: int) -> list[Sample]:
    """Up to `count` samples, evenly through the order of their ranks."""
    ordered = sorted(samples, key=lambda sample: sample.rank)
    places = np.linspace(0, len(ordered) - 1, min(count, len(ordered)))
    return [ordered[round(place)] for place in places]


def chosen(samples: Sequence[Sample], share: float, salt: str = "") -> list[list[int]]:
    """The rows that get a first copy, those that get a second, and so on, `share` for each in all.

    They go by name, so the list's order does not matter, and a longer list keeps a shorter one's.
    """
    draws, met = np.empty(len(samples)), Counter[str]()
    for row in sorted(range(len(samples)), key=lambda row: samples[row].path.parts):
        name = samples[row].path.name
        draws[row] = zlib.crc32(ascii(f"{name}{salt}{met[name] or ''}").encode()) / 2**32
        met[name] += 1
    rounds = ((draws + copy < share).nonzero()[0].tolist() for copy in range(math.ceil(share)))
    return list(filter(None, rounds))


def with_poor_copies(samples: Sequence[Sample]) -> list[int]:
    """The rows of held-out images that calibration also sees as poor copies."""
    return next(iter(chosen(samples, POOR_SHARE)), [])
