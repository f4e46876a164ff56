"""Two bundles on the same images. Pairing them takes out how hard each image is."""

from collections.abc import Mapping, Sequence

import numpy as np

from mwr.bench.accuracy.decisions import Scores, estimate
from mwr.bench.accuracy.scores import Case, decision, mean_interval
from mwr.data.labels import Sample
from mwr.method.arrays import Array


def compared(
    cases: Sequence[Case], others: Mapping[Sample, Case], thresholds: Mapping[str, float]
) -> Scores | None:
    """On the images that both scored. Each difference is the first's figure less the other's."""
    ours = [case for case in cases if case.sample in others]
    theirs = [others[case.sample] for case in ours]
    if not ours:
        return None
    own, other = (np.abs([case.error for case in some]) for some in (ours, theirs))
    found: Scores = {"count": len(ours), "mae": float(own.mean()), "other_mae": float(other.mean())}
    found["mae_difference"] = float(np.mean(own - other))
    found["mae_difference_interval"] = mean_interval(own - other)
    found |= {"better": int((own < other).sum()), "worse": int((own > other).sum())}
    found["thresholds"] = {}
    for text, rank in thresholds.items():
        first, second = decision(ours, text, rank), decision(theirs, text, rank)
        found["thresholds"][text] = _paired("auc", first.placements, second.placements) | _paired(
            "brier", [first.squared_errors], [second.squared_errors]
        )
    return found


def _paired(name: str, ours: Sequence[Array], theirs: Sequence[Array]) -> Scores:
    found = {name: estimate(name, *ours)[name], f"other_{name}": estimate(name, *theirs)[name]}
    return found | estimate(f"{name}_difference", *map(np.subtract, ours, theirs), span=(-1, 1))
