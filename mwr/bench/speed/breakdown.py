"""Where a call's time goes, measured from outside the runtime."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from mwr.method.arrays import Array
from mwr.runtime.backends.interface import LoadedBatch, Rows
from mwr.runtime.predictor import Predictor

T = TypeVar("T")


@dataclass
class Breakdown:
    seconds: dict[str, float] = field(default_factory=dict)
    rounds: list[dict[int, int]] = field(default_factory=list)
    """For each round on the backend, the number of images that each regressor scored."""

    def timed(self, name: str, work: Callable[[], T]) -> T:
        start = time.perf_counter()
        result = work()
        self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - start
        return result

    def passes(self, encoders: int) -> int:
        """Images through an encoder. With a shared one, local regressors add none."""
        return sum(n for each in self.rounds for index, n in each.items() if index < encoders)


class _Watched:
    def __init__(self, batch: LoadedBatch, breakdown: Breakdown) -> None:
        self.batch, self.breakdown, self.count = batch, breakdown, batch.count

    @property
    def features(self) -> Array:
        return self.batch.features

    def start(self) -> tuple[Array, Mapping[int, Array]]:
        self.breakdown.rounds.append({0: self.count})
        return self.breakdown.timed("rounds", self.batch.start)

    def score(self, wanted: Mapping[int, Rows]) -> Mapping[int, Array]:
        self.breakdown.rounds.append({index: len(rows) for index, rows in wanted.items()})
        return self.breakdown.timed("rounds", lambda: self.batch.score(wanted))


def break_down(model: Predictor, files: Sequence[str]) -> Breakdown:
    """One batch, a step at a time: the seconds of `decode`, `resize`, `upload` and `walk`."""
    found, preprocessing = Breakdown(), model.manifest.preprocessing
    images = []
    for file in files:
        image = found.timed("decode", partial(model.cropper(aligned=True).decode, file))
        images.append(found.timed("resize", partial(preprocessing, image)))
    with ExitStack() as stack:
        batch = found.timed("upload", lambda: stack.enter_context(model.backend.load(images)))
        found.timed("walk", lambda: model.reporter.report(_Watched(batch, found)))
    found.seconds["walk"] -= found.seconds.pop("rounds")
    return found
