"""Walk a batch to its ranks, asking the backend only for the tables that the walks enter."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from mwr.method.array_walk import ArrayWalk, Stages
from mwr.method.arrays import Array
from mwr.method.walk import Method, Walk
from mwr.runtime.backends.interface import LoadedBatch, Table, not_finite


class Walker:
    """`ranks` has the rank of each reference. Each walk also returns the nearest references.

    A batch walks in array operations. One image alone walks step by step, which is quicker than
    setting those up, and so does a batch whose steps are traced.
    """

    def __init__(self, method: Method, ranks: Array) -> None:
        self.method, self.ranks = method, ranks

    def final_ranks(self, batch: LoadedBatch) -> list[int]:
        if batch.count == 1:
            return [self.step_by_step(batch)[0][0].rank]
        return list(self.in_arrays(batch)[0].rank.tolist())

    def in_arrays(self, batch: LoadedBatch) -> tuple[ArrayWalk, Array]:
        neighbours, tables = batch.start()
        finite = {regressor: _finite(table) for regressor, table in tables.items()}
        means = np.add.reduce(self.ranks.take(neighbours), axis=1) / self.method.neighbours
        walk = ArrayWalk(self._stages, means)
        for regressor, table in finite.items():
            walk.add(regressor, slice(None), table)
        while wanted := walk.advance():
            for regressor, found in batch.score(wanted).items():
                walk.add(regressor, wanted[regressor], _finite(found))
        return walk, neighbours

    def step_by_step(self, batch: LoadedBatch, trace: bool = False) -> tuple[list[Walk], Array]:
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
        return walks, neighbours

    @cached_property
    def _stages(self) -> Stages:
        return Stages(self.method)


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
