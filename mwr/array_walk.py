"""The walk of `mwr.walk` for many images at once, in array operations.

A stage becomes a second table, which says for each image where every rank leads. A step is then
one lookup for all images. Every step up to the limit runs. That equals stopping early, since a
rank that led to itself does so again.
"""

from dataclasses import dataclass

import numpy as np

from mwr.arrays import Array
from mwr.walk import Method


@dataclass(frozen=True)
class _Stage:
    """Each array has an entry for each place, which is a rank counted from the least."""

    columns: Array
    """(depth, places): the columns whose mean is the estimate, padded with a column of zeros."""
    counts: Array
    members: Array
    """(places, regressors): whether the regressor has a part in the estimate."""
    limit: int


class Stages:
    """A method's stages, as indices into the regressors' tables laid side by side."""

    def __init__(self, method: Method) -> None:
        self.method = method
        self.starts = np.cumsum([0, *(len(each.windows) for each in method.regressors)]).tolist()
        self.stages = [self._stage(list(lookup.values()), limit) for lookup, limit in method.stages]

    def _stage(self, windows: list[list[tuple[int, int]]], limit: int) -> _Stage:
        counts = np.array(list(map(len, windows)))
        columns = np.full((counts.max(), len(windows)), self.starts[-1])
        members = np.zeros((len(windows), len(self.method.regressors)), bool)
        for place, pairs in enumerate(windows):
            for depth, (regressor, window) in enumerate(pairs):
                columns[depth, place] = self.starts[regressor] + window
                members[place, regressor] = True
        return _Stage(columns, counts, members, limit)

    def place_of(self, values: Array) -> Array:
        """`Method.round`, counted from the least rank. NaN stays NaN."""
        (lowest, highest), step = self.method.ranks, self.method.rank_step
        places: Array = np.floor((values - lowest) / step + 0.5) * step
        return places.clip(0, highest - lowest, out=places)


class ArrayWalk:
    """A batch's way to its ranks. Its attributes are those of `Walk`, with a row for each image."""

    def __init__(self, stages: Stages, neighbours_means: Array) -> None:
        count, method = len(neighbours_means), stages.method
        self._stages, self._lowest = stages, method.ranks[0]
        self.initial_rank = stages.place_of(neighbours_means).astype(np.int64) + self._lowest
        self.global_rank, self.rank = self.initial_rank, self.initial_rank.copy()
        self.value, self.converged = np.empty(count), np.empty(count, bool)
        # NaN marks an estimate that is not known yet.
        self._table = np.full((count, stages.starts[-1] + 1), np.nan)
        self._table[:, -1] = 0
        self._stage, self._waiting = 0, np.arange(count)

    def add(self, regressor: int, rows: Array | slice, table: Array) -> None:
        """Take a regressor's table, which must be finite, for those rows of the batch."""
        starts = self._stages.starts
        self._table[rows, starts[regressor] : starts[regressor + 1]] = table

    def advance(self) -> dict[int, Array]:
        """Go as far as the tables allow. Returns the rows that need each regressor next."""
        while self._stage < len(self._stages.stages):
            if wanted := self._walk(self._stages.stages[self._stage]):
                return wanted
            if self._stage == 0:
                self.global_rank = self.rank.copy()
            self._stage, self._waiting = self._stage + 1, np.arange(len(self.rank))
        return {}

    def _walk(self, stage: _Stage) -> dict[int, Array]:
        """A walk that meets an unknown estimate starts its stage again when it has the table."""
        rows, width = self._waiting, len(stage.counts)
        table = self._table[rows]
        values = table[:, stage.columns].sum(axis=1) / stage.counts
        targets = np.where(np.isnan(values), np.arange(width), self._stages.place_of(values))
        # As flat indices, so that a step is a single `take`.
        offsets = np.arange(len(rows)) * width
        leads_to = (targets.astype(np.int64) + offsets[:, None]).ravel()
        at = self.rank[rows] - self._lowest + offsets
        for _ in range(stage.limit):
            before, at = at, leads_to.take(at)
        value, places = values.take(before), at - offsets
        stuck = np.isnan(value)
        self.value[rows], self.converged[rows] = value, before == at
        self.rank[rows[~stuck]] = places[~stuck] + self._lowest
        self._waiting = rows[stuck]
        if not len(self._waiting):
            return {}
        missing = stage.members[places[stuck]] & np.isnan(table[:, self._stages.starts[:-1]][stuck])
        return {
            regressor: self._waiting[missing[:, regressor]]
            for regressor in np.flatnonzero(missing.any(axis=0)).tolist()
        }
