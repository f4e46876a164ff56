"""From a loaded batch to its results: the walk, and what a bundle adds to the walk's rank.

That is, in order: a correction, an interval, the user's unit, and how familiar the image is.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mwr.bundle.familiarity import Familiarity, is_unfamiliar
from mwr.bundle.manifest import Manifest
from mwr.faces.detection import Face
from mwr.faces.impressions import Impression
from mwr.faces.quality import UNUSUAL, doubt, weight
from mwr.method.arrays import Array, Arrays
from mwr.method.batch_walk import BatchWalk, Stages
from mwr.method.distribution import Distribution
from mwr.method.walk import Step, walk
from mwr.runtime.backends.interface import LoadedBatch, not_finite
from mwr.runtime.results.prediction import Neighbour, PredictionColumns

# The main axes, which come last. The tracker's limits are for so many.
_AXES_OF_LOOKS = 64


def walk_batch(stages: Stages, ranks: Array, batch: LoadedBatch) -> tuple[BatchWalk, Array]:
    """The finished walks, and each image's nearest references, whose ranks `ranks` has.

    The backend is asked only for the tables that the walks enter.
    """
    neighbours, tables = batch.start()
    # The neighbours of NaN can be any numbers. Its table then gives it away.
    nearest, method = ranks.take(neighbours, mode="clip"), stages.method
    walked = BatchWalk(stages, np.add.reduce(nearest, axis=1) / method.neighbours)
    wanted: dict[int, Array] = {}
    while True:
        for regressor, table in tables.items():
            if not np.isfinite(table).all():
                raise not_finite()
            walked.add(regressor, wanted.get(regressor, slice(None)), table)
        if not (wanted := walked.advance()):
            return walked, neighbours
        tables = batch.score(wanted)


class Reporter:
    def __init__(
        self, manifest: Manifest, arrays: Arrays, distribution: Distribution | None = None
    ) -> None:
        self.manifest, self._arrays, self.distribution = manifest, arrays, distribution
        self._stages, self._familiarity = Stages(manifest.method), Familiarity(arrays)

    def report(
        self, batch: LoadedBatch, trace: bool = False, faces: Sequence[Face] = ()
    ) -> PredictionColumns:
        """`faces` has each image's, if they are faces that were found."""
        manifest, method, units = self.manifest, self.manifest.method, self.manifest.units
        walked, neighbours = walk_batch(self._stages, self._arrays["ranks"], batch)
        rank, value, found = walked.rank, walked.value, {"converged": walked.converged}
        found["initial_rank"] = units.rank(walked.initial_rank)
        found["global_rank"] = units.rank(walked.global_rank)
        if manifest.correction:
            found |= {"walk_rank": units.rank(rank), "walk_value": units.value(value)}
            value = manifest.correction.apply(value, batch.features, method.ranks)
            rank = method.round(value)
        found |= {"rank": units.rank(rank), "value": units.value(value)}
        if manifest.classes:
            found["label"] = np.array(manifest.classes, object)[rank]
        chances = None
        if self.distribution:
            chances = self.distribution.probabilities(walked.global_table, batch.features, value)
            found["interval"] = units.rank(self.distribution.interval(chances, rank))
        elif manifest.intervals:
            found["interval"] = units.rank(manifest.intervals.around(value, rank, method))
        whitened = self._familiarity.whitened(batch.features)
        found["familiarity"] = self._familiarity.of(whitened, neighbours)
        if faces:
            found |= {
                key: np.array([getattr(e, key) for e in faces]) for key in ("box", "score", "faces")
            }
        unusual = is_unfamiliar(found["familiarity"], found.get("score")).tolist()
        doubts = [doubt(each.pose, each.tone) for each in faces] or [None] * batch.count
        doubts = [
            own or (UNUSUAL if odd else None) for own, odd in zip(doubts, unusual, strict=True)
        ]
        found |= {"doubt": np.array(doubts, object), "unfamiliar": np.array(doubts, bool)}
        if trace:
            traces = (self._trace(walked, row) for row in range(batch.count))
            found["trace"] = np.fromiter(traces, object)
            found["nearest"] = np.fromiter(map(self._nearest, neighbours), object)
            found["neighbours"] = neighbours.copy()
        return PredictionColumns(found, chances, whitened)

    def impressions(self, found: PredictionColumns, faces: Sequence[Face]) -> list[Impression]:
        """What a tracker compares and averages, from what `report` gave for those faces."""
        features = (found.whitened - self._familiarity.centre)[:, -_AXES_OF_LOOKS:]
        features /= np.linalg.norm(features, axis=1, keepdims=True) + 1e-12
        places = self.manifest.units.place(found.value)
        chances = self._bells(places) if found.distributions is None else found.distributions
        weights = [weight(each.pose, each.tone) for each in faces]
        return list(map(Impression, features, chances, places.tolist(), weights, found.doubt))

    def _bells(self, places: Array) -> Array:
        """For a bundle with no distribution: curves half as wide as its references' ranks."""
        method = self.manifest.method
        positions, spread = (
            method.scale.positions,
            method.scale.positions(self._arrays["ranks"]).std(),
        )
        offsets = positions(method.steps) - positions(np.clip(places, *method.ranks))[:, None]
        bells: Array = np.exp(-2 * np.square(offsets / spread).clip(max=300))
        bells /= bells.sum(axis=1, keepdims=True)
        return bells

    def _trace(self, walked: BatchWalk, row: int) -> list[Step]:
        method, units = self.manifest.method, self.manifest.units
        return [
            replace(
                step,
                estimate=units.value(step.estimate),
                **{k: units.rank(getattr(step, k)) for k in ("start", "lower", "upper", "rank")},
            )
            for step in walk(method, walked.start[row], partial(walked.estimate, row)).trace
        ]

    def _nearest(self, places: Array) -> list[Neighbour]:
        ranks = self.manifest.units.rank(self._arrays["ranks"][places]).tolist()
        files = (name or None for name in self._arrays["files"][places].tolist())
        return list(map(Neighbour, files, ranks))
