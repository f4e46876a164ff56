"""The groups into which `evaluate` parts its images."""

from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from mwr.bench.accuracy.scores import Case, nearest_ranks
from mwr.bundle.manifest import Manifest
from mwr.data.lists.samples import Sample
from mwr.runtime.results.chances import threshold_rank

Groups = dict[Sample, tuple[float, str]]
"""For each sample, its group's place in their order, and that group's name."""

_BANDS = 6


def group_of(
    samples: Sequence[Sample], column: str, manifest: Manifest, lists: Sequence[str]
) -> Groups:
    """By a column, by `list`, by `rank`, or by bands of ranks such as `rank:13,18`."""
    kind, _, starts = column.partition(":")
    if kind.casefold() == "rank" and starts:
        return bands(
            samples, manifest, [threshold_rank(each, manifest) for each in starts.split(",")]
        )
    if column.casefold() == "rank":
        ranks = nearest_ranks(np.array([each.label for each in samples]), manifest).tolist()
        return {each: (rank, str(rank)) for each, rank in zip(samples, ranks, strict=True)}
    if column == "list" and len(lists) > 1:
        return {each: (each.source, lists[each.source]) for each in samples}
    names = {each: each.column(column) for each in samples}
    numeric = all(name.removeprefix("-").isdecimal() for name in names.values())
    return {each: (float(name) if numeric else 0, name) for each, name in names.items()}


def bands(samples: Sequence[Sample], manifest: Manifest, starts: Sequence[float] = ()) -> Groups:
    """Without the `starts` of the later bands, they hold about equally many images."""
    labels = sorted(each.label for each in samples)
    starts = sorted(starts or labels[:: -(-len(labels) // _BANDS)])
    ends: dict[int, tuple[float, float]] = {}
    for label in labels:
        band = bisect_right(starts, label)
        ends[band] = ends.get(band, (label,))[0], label

    def name(band: int) -> str:
        named = (manifest.classes[int(e)] if manifest.classes else str(e) for e in ends[band])
        return " to ".join(dict.fromkeys(named))

    return {e: (band := bisect_right(starts, e.label), name(band)) for e in samples}


def parts(cases: Sequence[Case], groups: Groups) -> dict[str, list[Case]]:
    found: dict[str, list[Case]] = {}
    for case in sorted(cases, key=lambda case: groups[case.sample]):
        found.setdefault(groups[case.sample][1], []).append(case)
    return found
