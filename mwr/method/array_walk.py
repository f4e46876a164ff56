"""The walk of `mwr.method.walk` for many images at once, in array operations.

A stage becomes a second table, which says for each image where every rank leads. A step is then
one lookup for all images. Every step up to the limit runs. That equals stopping early, since a
rank that led to itself does so again, and whole rounds of a circle have the mean of one round.
"""

from dataclasses import dataclass

import numpy as np

from mwr.method.arrays import Array
from mwr.method.walk import Method


@dataclass(frozen=True)
class _Stage:
    """Each array has an entry for each place, which is a rank counted from the least."""

    windows: Array
    """(depth, places): the windows whose mean is the estimate, padded with one that gives 0."""
    counts: Array
    places: Array
    members: Array
    """(regressors, places): whether the regressor has a part in the estimate."""
    limit: int


class Stages:
    """A method's stages, with the windows of all its regressors numbered in one run."""

    def __init__(self, method: Method) -> None:
        self.method = method
        self.starts = np.cumsum([0, *(len(each.windows) for each in method.regressors)]).tolist()
        self.stages = [self._stage(list(lookup.values()), limit) for lookup, limit in method.stages]

    def _stage(self, lookup: list[list[tuple[int, int]]], limit: int) -> _Stage:
        counts = np.array([[len(pairs)] for pairs in lookup], float)
        windows = np.full((int(counts.max()), len(lookup)), self.starts[-1])
        members = np.zeros((len(self.method.regressors), len(lookup)), bool)
        for place, pairs in enumerate(lookup):
            for depth, (regressor, window) in enumerate(pairs):
                windows[depth, place] = self.starts[regressor] + window
                members[regressor, place] = True
        return _Stage(windows, counts, np.arange(len(lookup), dtype=float)[:, None], members, limit)


def _place_of(method: Method, values: Array) -> Array:
    """The nearest rank, counted from the least. NaN stays NaN."""
    (lowest, highest), step = method.ranks, method.rank_step
    places: Array = np.floor((values - lowest) / step + 0.5) * step
    return np.minimum(np.maximum(places, 0, out=places), highest - lowest, out=places)


def round_each(method: Method, values: Array) -> Array:
    """`Method.round` for an array."""
    return _place_of(method, values).astype(np.int64) + method.ranks[0]


class ArrayWalk:
    """A batch's way to its ranks. Its attributes are those of `Walk`, with a row for each image."""

    def __init__(self, stages: Stages, neighbours_means: Array) -> None:
        self._stages, self._images = stages, np.arange(len(neighbours_means))
        self._lowest, self._stage = stages.method.ranks[0], 0
        self.initial_rank = round_each(stages.method, neighbours_means)
        self.global_rank = self.rank = self.initial_rank
        self.value, self.converged = neighbours_means, np.zeros(len(neighbours_means), bool)
        # A row for each window and a column for each image. NaN is an estimate not yet known.
        self._table = np.full((stages.starts[-1] + 1, len(neighbours_means)), np.nan)
        self._table[-1] = 0

    def add(self, regressor: int, rows: Array | slice, table: Array) -> None:
        """Take a regressor's table, which must be finite, for those rows of the batch."""
        starts = self._stages.starts
        self._table[starts[regressor] : starts[regressor + 1], rows] = table.T

    def advance(self) -> dict[int, Array]:
        """Go as far as the tables allow. Returns the rows that need each regressor next."""
        while self._stage < len(self._stages.stages):
            if wanted := self._walk(self._stages.stages[self._stage]):
                return wanted
            if self._stage == 0:
                self.global_rank = self.rank.copy()
            self._stage += 1
        return {}

    def _walk(self, stage: _Stage) -> dict[int, Array]:
        """A walk stands still at an unknown estimate. The stage runs again once that is known."""
        count = len(self._images)
        values = np.add.reduce(self._table.take(stage.windows, axis=0)) / stage.counts
        targets = np.where(np.isnan(values), stage.places, _place_of(self._stages.method, values))
        # As flat indices, so that a step is a single `take`.
        leads_to = (targets * count + self._images).astype(np.int64)
        at = (self.rank - self._lowest) * count + self._images
        path = []
        for _ in range(stage.limit):  # The stopping rule, as the top of this file explains.
            path.append(at)
            at = leads_to.take(at)
        value, places = values.take(path[-1]), at // count
        stuck = np.isnan(value)
        if not stuck.any():
            self.rank, self.value, self.converged = places + self._lowest, value, path[-1] == at
            if self._stages.method.average_circles and not self.converged.all():
                self._average_circles(np.array(path), at, values)
            return {}
        unknown = np.isnan(self._table.take(self._stages.starts[:-1], axis=0))
        missing = stage.members.take(places, axis=1) & unknown & stuck
        wanted = {regressor: row.nonzero()[0] for regressor, row in enumerate(missing)}
        return {regressor: rows for regressor, rows in wanted.items() if len(rows)}

    def _average_circles(self, path: Array, end: Array, values: Array) -> None:
        """The steps since a walk first stood where it ended are whole rounds of its circle."""
        counted = np.logical_or.accumulate(path == end) & ~self.converged
        counted[-1] = True
        self.value = np.add.reduce(values.take(path) * counted) / np.add.reduce(counted, dtype=int)
        self.rank = round_each(self._stages.method, self.value)
