"""From a loaded batch to its results: the walk, and what a bundle adds to the walk's rank.

That is, in order: a correction, an interval, the user's unit, and how familiar the image is.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from mwr.bundle.manifest import Manifest
from mwr.method.array_walk import round_each
from mwr.method.arrays import Array, Arrays
from mwr.method.walk import GLOBAL, Step, Walk
from mwr.runtime.backends.interface import LoadedBatch
from mwr.runtime.batch_walk import Walker
from mwr.runtime.familiarity import UNFAMILIAR, Familiarity
from mwr.runtime.prediction import Neighbour, Prediction, PredictionColumns

_FIELDS = ("rank", "value", "initial_rank", "global_rank", "converged")


class Reporter:
    def __init__(self, manifest: Manifest, arrays: Arrays) -> None:
        self.manifest, self.method, self._arrays = manifest, manifest.method, arrays
        self._walker = Walker(self.method, arrays["ranks"])
        self._familiarity = Familiarity(arrays, self.method.neighbours)

    def predictions(self, batch: LoadedBatch, trace: bool = False) -> list[Prediction]:
        if batch.count > 1 and not trace:
            return self.columns(batch).rows()
        walks, neighbours = self._walker.step_by_step(batch, trace)
        features = batch.features
        return [self._one(walk, features[row], neighbours[row]) for row, walk in enumerate(walks)]

    def columns(self, batch: LoadedBatch) -> PredictionColumns:
        if batch.count == 1:
            (one,), neighbours = self._walker.step_by_step(batch)
            found = [np.array([getattr(one, name)]) for name in _FIELDS]
        else:
            walk, neighbours = self._walker.in_arrays(batch)
            found = [getattr(walk, name) for name in _FIELDS]
        return self._many(found, batch.features, neighbours)

    def no_columns(self) -> PredictionColumns:
        found = [np.empty(0, kind) for kind in (np.int64, float, np.int64, np.int64, bool)]
        features = np.empty((0, self.manifest.features), np.float32)
        return self._many(found, features, np.empty((0, self.method.neighbours), int))

    def _many(
        self, found: Sequence[Array], features: Array, neighbours: Array
    ) -> PredictionColumns:
        manifest, units = self.manifest, self.manifest.units
        rank, value, initial_rank, global_rank, converged = found
        more: dict[str, Array] = {}
        if manifest.correction:
            more |= {"walk_rank": units.rank(rank), "walk_value": units.value(value)}
            value = manifest.correction.apply(value, features, self.method.ranks)
            rank = round_each(self.method, value)
        if manifest.classes:
            more["label"] = np.array(manifest.classes, object)[rank]
        if manifest.intervals:
            more["interval"] = units.rank(manifest.intervals.around_each(value, rank, self.method))
        familiarity = self._familiarity.of_each(features, neighbours)
        more |= {"familiarity": familiarity, "unfamiliar": familiarity < UNFAMILIAR}
        ranks = units.rank(initial_rank), units.rank(global_rank)
        return PredictionColumns(units.rank(rank), units.value(value), *ranks, converged, **more)

    def _one(self, walk: Walk, features: Array, neighbours: Array) -> Prediction:
        manifest, units = self.manifest, self.manifest.units
        rank, value = walk.rank, walk.value
        if manifest.correction:
            value = float(manifest.correction.apply(value, features, self.method.ranks))
            rank = self.method.round(value)
        ranks = units.rank(walk.initial_rank), units.rank(walk.global_rank)
        result = Prediction(units.rank(rank), units.value(value), *ranks, walk.converged)
        if manifest.correction:
            result.walk_rank, result.walk_value = units.rank(walk.rank), units.value(walk.value)
        if manifest.classes:
            result.label = manifest.classes[rank]
        if manifest.intervals:
            low, high = manifest.intervals.around(value, rank, self.method)
            result.interval = units.rank(low), units.rank(high)
        result.familiarity = self._familiarity.of(features, neighbours)
        result.unfamiliar = result.familiarity < UNFAMILIAR
        if walk.trace is not None:
            result.trace = [self._in_units(step) for step in walk.trace]
            result.neighbours = places = neighbours.tolist()
            known = units.rank(self._arrays["ranks"][places]).tolist()
            result.nearest = list(map(Neighbour, map(self._files.get, places), known))
        return result

    def _in_units(self, step: Step) -> Step:
        units = self.manifest.units
        ranks = {key: units.rank(getattr(step, key)) for key in ("start", "lower", "upper", "rank")}
        return replace(step, estimate=units.value(step.estimate), **ranks)

    @cached_property
    def _files(self) -> dict[int, str]:
        """By a reference's place. Format 1 names only those at the ends of windows."""
        if "files" in self._arrays:
            return dict(enumerate(self._arrays["files"].tolist()))
        windows = self.method.regressors[GLOBAL].windows
        return {e.index: e.file for w in windows for e in (w.lower_reference, w.upper_reference)}
