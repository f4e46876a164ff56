"""Walk a batch to its ranks, asking the device only for the tables that the walks enter."""

import numpy as np

from mwr.errors import BackendError
from mwr.runtime.backend import Job, Meter, Tables, timed
from mwr.runtime.bundle import Array
from mwr.runtime.manifest import Manifest
from mwr.runtime.prediction import Prediction
from mwr.walk import Walk


def walk_batch(
    job: Job, manifest: Manifest, ranks: Array, trace: bool, meter: Meter | None
) -> list[Prediction]:
    """`ranks` has the rank of each reference."""
    neighbours, tables = job.start()
    with timed(meter, "walk"):
        _check(tables)
        count = manifest.method.neighbours
        walks = [
            Walk(manifest.method, sum(row) / count, trace) for row in ranks[neighbours].tolist()
        ]
        # A memoryview gives plain floats, and converts only the few that a walk reads.
        known = [{i: table[row].data for i, table in tables.items()} for row in range(len(walks))]
    waiting = list(range(len(walks)))
    while True:
        with timed(meter, "walk"):
            wanted: dict[int, list[int]] = {}
            for row in waiting:
                for regressor in walks[row].advance(known[row]):
                    wanted.setdefault(regressor, []).append(row)
            if not wanted:
                return [
                    _prediction(walk, manifest, neighbours[row].tolist() if trace else None)
                    for row, walk in enumerate(walks)
                ]
        tables = job.score(wanted)
        with timed(meter, "walk"):
            _check(tables)
            for regressor, rows in wanted.items():
                for row, estimates in zip(rows, tables[regressor], strict=True):
                    known[row][regressor] = estimates.data
            waiting = sorted(set().union(*wanted.values()))


def _check(tables: Tables) -> None:
    if not all(np.isfinite(table).all() for table in tables.values()):
        raise BackendError("the model gave a value that is not finite: use --precision fp32")


def _prediction(walk: Walk, manifest: Manifest, neighbours: list[int] | None) -> Prediction:
    rank, intervals = walk.rank, manifest.intervals
    return Prediction(
        rank,
        walk.value,
        walk.initial_rank,
        walk.global_rank,
        walk.converged,
        label=manifest.classes[rank] if manifest.classes else None,
        interval=intervals.around(walk.value, rank, manifest.method) if intervals else None,
        trace=walk.trace,
        neighbours=neighbours,
    )
