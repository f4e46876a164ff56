"""Timing several contenders on the same work."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from mwr.errors import InputError
from mwr.progress import progress

LEAST_ROUNDS = 3
UNSTEADY = 0.15
"""Rounds whose speeds differ by more than this share get a warning."""

K = TypeVar("K")
Contender = Callable[[Sequence[int]], list[float]]
"""Makes the calls with these numbers, and returns the seconds that each took."""


def check_seconds(seconds: float) -> None:
    if not 0 < seconds <= 3600:
        raise InputError(f"the seconds are above 0 and at most 3600, not {seconds}")


def one_by_one(call: Callable[[int], object]) -> Contender:
    def run(numbers: Sequence[int]) -> list[float]:
        seconds = []
        for number in numbers:
            start = time.perf_counter()
            call(number)
            seconds.append(time.perf_counter() - start)
        return seconds

    return run


@dataclass
class Timing:
    rounds: list[list[float]] = field(default_factory=list)

    def fps(self, batch: int) -> float:
        """That of the median round."""
        return batch / float(np.median([np.mean(each) for each in self.rounds]))

    def summary(self, batch: int) -> dict[str, float]:
        calls = np.concatenate(self.rounds)
        p50, p99 = np.percentile(1000 * calls, [50, 99]).tolist()
        return {"fps": self.fps(batch), "p50_ms": p50, "p99_ms": p99, "calls": len(calls)}

    @property
    def spread(self) -> float:
        """How far the slowest round is from the fastest, without a quarter at either end."""
        means = sorted(float(np.mean(each)) for each in self.rounds)
        outer = len(means) // 4
        return means[-1 - outer] / means[outer] - 1


def race(
    contenders: Mapping[K, Contender], calls: int, seconds: float, rounds: int
) -> dict[K, Timing]:
    """They take turns, so that a slow moment of the machine does not fall on one alone."""
    timings = {name: Timing() for name in contenders}
    for run in progress(contenders.values(), "warming up"):
        run(range(calls))
    for _ in progress(range(rounds), "timing"):
        for name, run in contenders.items():
            end = time.perf_counter() + seconds / rounds
            times = run(range(calls))
            while time.perf_counter() < end:
                times += run(range(calls))
            timings[name].rounds.append(times)
    return timings
