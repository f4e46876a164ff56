"""The walk of `mwr.method.walk` for many images at once, in array operations.

Each window has one fixed pair of references, so one head call gives an image's table: its
unrounded estimate for every window. A stage turns that into a second table, which says where every
rank leads. A step is then one lookup for all images. Every step up to the limit runs. That equals
stopping early, since a rank that led to itself does so again, and whole rounds of a circle have
the mean of one round.
"""

from dataclasses import dataclass

import numpy as np

from mwr.method.arrays import Array
from mwr.method.regressors import Method


@dataclass(frozen=True)
class Stage:
    """Each array has an entry for each place, which is a rank counted from the least."""

    windows: Array
    """(depth, places): the windows whose mean is the estimate, padded with one that gives 0."""
    counts: Array
    members: Array
    """(regressors, places): whether the regressor has a part in the estimate."""
    limit: int


class Stages:
    """A method's stages, with the windows of all its regressors numbered in one run."""

    def __init__(self, method: Method) -> None:
        self.method, self.ranks = method, np.arange(method.ranks[0], method.ranks[1] + 1)[:, None]
        self.starts = np.cumsum([0, *(len(each.windows) for each in method.regressors)]).tolist()
        self.stages = [self._stage(list(lookup.values()), limit) for lookup, limit in method.stages]

    def _stage(self, lookup: list[list[tuple[int, int]]], limit: int) -> Stage:
        counts = np.array([[len(pairs)] for pairs in lookup], float)
        windows = np.full((int(counts.max()), len(lookup)), self.starts[-1])
        members = np.zeros((len(self.method.regressors), len(lookup)), bool)
        for place, pairs in enumerate(lookup):
            for depth, (regressor, window) in enumerate(pairs):
                windows[depth, place] = self.starts[regressor] + window
                members[regressor, place] = True
        return Stage(windows, counts, members, limit)


class BatchWalk:
    """It can pause for a table, and resume where it stood. Each attribute has a row an image."""

    def __init__(self, stages: Stages, neighbours_means: Array) -> None:
        self._stages, self._images = stages, np.arange(len(neighbours_means))
        self._method, self._stage, self.start = stages.method, 0, neighbours_means
        self.initial_rank = self.global_rank = self.rank = stages.method.round(neighbours_means)
        self.value, self.converged = neighbours_means, np.zeros(len(neighbours_means), bool)
        # A row for each window and a column for each image. NaN is an estimate not yet known.
        self._table = np.full((stages.starts[-1] + 1, len(neighbours_means)), np.nan)
        self._table[-1] = 0

    def add(self, regressor: int, rows: Array | slice, table: Array) -> None:
        """Take a regressor's table, which must be finite, for those rows of the batch."""
        starts = self._stages.starts
        self._table[starts[regressor] : starts[regressor + 1], rows] = table.T

    @property
    def global_table(self) -> Array:
        return self._table[: self._stages.starts[1]].T

    def estimate(self, row: int, regressor: int, window: int) -> float:
        return float(self._table[self._stages.starts[regressor] + window, row])

    def advance(self) -> dict[int, Array]:
        """Go as far as the tables allow. Returns the rows that need each regressor next."""
        while self._stage < len(self._stages.stages):
            if wanted := self._walk(self._stages.stages[self._stage]):
                return wanted
            if self._stage == 0:
                self.global_rank = self.rank.copy()
            self._stage += 1
        return {}

    def _walk(self, stage: Stage) -> dict[int, Array]:
        """A walk stands still at an unknown estimate. The stage runs again once that is known."""
        count, lowest = len(self._images), self._method.ranks[0]
        values = np.add.reduce(self._table.take(stage.windows, axis=0)) / stage.counts
        targets = self._method.round(np.where(np.isnan(values), self._stages.ranks, values))
        # As flat indices, so that a step is a single `take`.
        leads_to = (targets - lowest) * count + self._images
        at = (self.rank - lowest) * count + self._images
        path = []
        for _ in range(stage.limit):  # The stopping rule, as the top of this file explains.
            path.append(at)
            at = leads_to.take(at)
        value, places = values.take(path[-1]), at // count
        stuck = np.isnan(value)
        if not stuck.any():
            self.rank, self.value, self.converged = places + lowest, value, path[-1] == at
            if self._method.average_circles and not self.converged.all():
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
        self.rank = self._method.round(self.value)
