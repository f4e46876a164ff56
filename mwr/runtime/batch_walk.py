"""Walk a batch to its ranks, asking the backend only for the tables that the walks enter."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from mwr.bundle.manifest import Manifest
from mwr.method.array_walk import ArrayWalk, Stages
from mwr.method.arrays import Array
from mwr.method.walk import Walk
from mwr.runtime.backends.interface import LoadedBatch, Table, not_finite
from mwr.runtime.prediction import Prediction, PredictionColumns


class Walker:
    """`ranks` has the rank of each reference.

    A batch walks in array operations. One image alone walks step by step, which is quicker than
    setting those up, and so does a batch whose steps are traced.
    """

    def __init__(self, manifest: Manifest, ranks: Array) -> None:
        self.manifest, self.method, self.ranks = manifest, manifest.method, ranks

    def predictions(self, batch: LoadedBatch, trace: bool = False) -> list[Prediction]:
        if trace or batch.count == 1:
            return self._step_by_step(batch, trace)
        return self.columns(batch).rows()

    def columns(self, batch: LoadedBatch) -> PredictionColumns:
        if batch.count == 1:
            return self.columns_of(self._step_by_step(batch, False))
        neighbours, tables = batch.start()
        finite = {regressor: _finite(table) for regressor, table in tables.items()}
        means = np.add.reduce(self.ranks.take(neighbours), axis=1) / self.method.neighbours
        walk = ArrayWalk(self._stages, means)
        for regressor, table in finite.items():
            walk.add(regressor, slice(None), table)
        while wanted := walk.advance():
            for regressor, found in batch.score(wanted).items():
                walk.add(regressor, wanted[regressor], _finite(found))
        return self._described(
            walk.rank, walk.value, walk.initial_rank, walk.global_rank, walk.converged
        )

    def columns_of(self, predictions: Sequence[Prediction]) -> PredictionColumns:
        return self._described(
            np.array([each.rank for each in predictions], np.int64),
            np.array([each.value for each in predictions], np.float64),
            np.array([each.initial_rank for each in predictions], np.int64),
            np.array([each.global_rank for each in predictions], np.int64),
            np.array([each.converged for each in predictions], bool),
        )

    @cached_property
    def _stages(self) -> Stages:
        return Stages(self.method)

    def _described(
        self, rank: Array, value: Array, initial_rank: Array, global_rank: Array, converged: Array
    ) -> PredictionColumns:
        classes, intervals = self.manifest.classes, self.manifest.intervals
        label = np.array(classes, object)[rank] if classes else None
        interval = intervals.around_each(value, rank, self.method) if intervals else None
        return PredictionColumns(rank, value, initial_rank, global_rank, converged, label, interval)

    def _step_by_step(self, batch: LoadedBatch, trace: bool) -> list[Prediction]:
        neighbours, tables = batch.start()
        known: list[dict[int, Sequence[float]]] = [{} for _ in range(batch.count)]
        wanted: Mapping[int, Sequence[int]] = dict.fromkeys(tables, range(batch.count))
        _share_out(tables, wanted, known)
        walks = [
            Walk(self.method, sum(row) / len(row), trace)
            # The neighbours of NaN can be any numbers. Its estimates then give it away.
            for row in self.ranks.take(neighbours, mode="clip").tolist()
        ]
        while wanted := _advance(walks, known):
            _share_out(batch.score(wanted), wanted, known)
        return [
            self._prediction(walk, neighbours[row].tolist() if trace else None)
            for row, walk in enumerate(walks)
        ]

    def _prediction(self, walk: Walk, neighbours: list[int] | None) -> Prediction:
        rank, classes, intervals = walk.rank, self.manifest.classes, self.manifest.intervals
        return Prediction(
            rank,
            walk.value,
            walk.initial_rank,
            walk.global_rank,
            walk.converged,
            label=classes[rank] if classes else None,
            interval=intervals.around(walk.value, rank, self.method) if intervals else None,
            trace=walk.trace,
            neighbours=neighbours,
        )


def _advance(walks: list[Walk], known: list[dict[int, Sequence[float]]]) -> dict[int, list[int]]:
    wanted: dict[int, list[int]] = {}
    try:
        for row, walk in enumerate(walks):
            for regressor in walk.advance(known[row]):
                wanted.setdefault(regressor, []).append(row)
    except (ValueError, OverflowError) as error:  # From rounding NaN or infinity.
        raise not_finite() from error
    return wanted


def _share_out(
    tables: Mapping[int, Table],
    rows: Mapping[int, Sequence[int]],
    known: list[dict[int, Sequence[float]]],
) -> None:
    """Give each image its own copy of its row of each table."""
    for regressor, table in tables.items():
        own = table.tolist() if isinstance(table, np.ndarray) else table
        for row, estimates in zip(rows[regressor], own, strict=True):
            known[row][regressor] = estimates


def _finite(table: Table) -> Array:
    if not np.isfinite(table).all():
        raise not_finite()
    return np.asarray(table)
