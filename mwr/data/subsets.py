"""A part of a label list that keeps the variety of its ranks."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from mwr.data.labels import Sample
from mwr.errors import InputError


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
