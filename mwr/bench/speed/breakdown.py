"""Where a call's time goes, measured from outside the runtime."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar, cast

from mwr.method.arrays import Array
from mwr.method.distribution import Distribution
from mwr.runtime.backends.interface import LoadedBatch, Rows
from mwr.runtime.predictor import Predictor
from mwr.runtime.results.chances import Chances, Extras
from mwr.runtime.results.prediction import PredictionColumns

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


class _Timed:
    """Stands in for a distribution, and counts the time of each of its methods."""

    def __init__(self, distribution: Distribution, breakdown: Breakdown) -> None:
        self.distribution, self.breakdown = distribution, breakdown

    def __getattr__(self, name: str) -> Any:
        method = getattr(self.distribution, name)
        return lambda *given: self.breakdown.timed("probabilities", partial(method, *given))


def break_down(model: Predictor, files: Sequence[str]) -> Breakdown:
    """One batch, a step at a time: the seconds of `decode`, `resize`, `upload` and `walk`.

    A distribution adds `probabilities`: itself, its interval, and the fields for one threshold
    and for every rank. `call` is all that follows the resizing, with the networks.
    """
    found, preprocessing = Breakdown(), model.manifest.preprocessing
    images, reporter = [], copy(model.ranker.reporter)
    if reporter.distribution:
        reporter.distribution = cast(Distribution, _Timed(reporter.distribution, found))
        extras = Extras(at_least=(str(model.ranks[-1]),), probabilities=True)
        chances = Chances(model.manifest, extras)
    for file in files:
        image = found.timed("decode", partial(model.cropper(aligned=True).decode, file))
        images.append(found.timed("resize", partial(preprocessing, image)))
    start = time.perf_counter()
    with ExitStack() as stack:
        batch = found.timed("upload", lambda: stack.enter_context(model.backend.load(images)))
        columns = found.timed("walk", lambda: reporter.report(_Watched(batch, found)))
    found.seconds["walk"] -= found.seconds.pop("rounds") + found.seconds.get("probabilities", 0)
    if reporter.distribution:
        found.timed("probabilities", partial(_fields, chances, columns))
    columns.rows()
    found.seconds["call"] = time.perf_counter() - start
    return found


def _fields(chances: Chances, found: PredictionColumns) -> list[Any]:
    added = chances.added_to(found)
    return [added[name].tolist() for name in ("at_least", "probabilities", "most_likely")]
