"""The measures of error: the paper's, and those usual for graded labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mwr.bench.accuracy.decisions import Decision
from mwr.bundle.manifest import Manifest
from mwr.data.lists.samples import Sample
from mwr.errors import InputError
from mwr.method.arrays import Array
from mwr.method.units import Rank
from mwr.runtime.results.prediction import Prediction

_RESAMPLES = 1000


@dataclass(frozen=True)
class Case:
    sample: Sample
    prediction: Prediction
    sureness: float = 0.0
    """The probability of the most likely rank."""

    @property
    def error(self) -> Rank:
        return self.prediction.rank - self.sample.label


def ranks_and_labels(cases: Sequence[Case], field: str = "rank") -> tuple[Array, Array]:
    found = np.array([getattr(case.prediction, field) for case in cases])
    return found, np.array([case.sample.label for case in cases])


def decision(cases: Sequence[Case], threshold: str, rank: float) -> Decision:
    """On the cases that have a chance."""
    cases = [case for case in cases if not case.prediction.unfamiliar]
    chances, truth = ranks_and_labels(cases, "at_least")
    own = np.array([each[threshold] for each in chances])
    return Decision(own, truth >= rank, ranks_and_labels(cases)[0] >= rank)


def most_likely_scores(cases: Sequence[Case], manifest: Manifest) -> dict[str, Any]:
    found, truth = ranks_and_labels(cases, "most_likely")
    surer = np.argsort([-case.sureness for case in cases], kind="stable")[: (len(cases) + 1) // 2]
    whole, half = (scores(found[rows], truth[rows], manifest, ()) for rows in (slice(None), surer))
    return {
        "mae": whole["mae"],
        "accuracy": whole["accuracy"],
        "surer_half_accuracy": half["accuracy"],
        "ranks": np.unique(found).tolist(),
    }


def steps_of(ranks: Array, manifest: Manifest) -> Array:
    """Each rank as the number of the model's steps from its least, to the nearest."""
    method = manifest.method
    steps: Array = (manifest.units.place(ranks) - method.ranks[0]) / method.rank_step
    return np.floor(steps + 0.5).astype(np.int64)


def scores(
    found: Array,
    truth: Array,
    manifest: Manifest,
    tolerances: Sequence[int],
    spreads: Array | None = None,
) -> dict[str, float]:
    """Shares are in per cent. `spreads` has the standard deviation of each image's label."""
    sizes = np.abs(found - truth).astype(float)
    steps = sizes / manifest.method.rank_step
    if manifest.units or np.any(truth % 1):
        steps = np.abs(steps_of(found, manifest) - steps_of(truth, manifest))
    measures = {
        "mae": sizes.mean(),
        "mse": np.square(sizes).mean(),
        "bias": np.mean(found - truth),
        "cs": 100 * (sizes <= 5).mean(),
        **{f"cs{limit}": 100 * (sizes <= limit).mean() for limit in tolerances},
        "accuracy": 100 * (steps == 0).mean(),
        "one_off": 100 * (steps <= 1).mean(),
    }
    if spreads is not None:
        measures["epsilon_error"] = 1 - np.exp(-np.square(sizes / spreads.clip(1e-6)) / 2).mean()
    return {name: float(value) for name, value in measures.items()}


def agreement(found: Array, truth: Array) -> dict[str, float | None]:
    """The measures that need more than one true rank. Each is None where it is not defined."""
    orders = _mean_places(found), _mean_places(truth)
    varied = all(each.std() for each in orders)
    by_chance = found.var() + truth.var() + (found.mean() - truth.mean()) ** 2
    squared = np.square((found - truth).astype(float)).mean()
    return {
        "spearman": float(np.corrcoef(*orders)[0, 1]) if varied else None,
        # Cohen's kappa with quadratic weights comes to this.
        "kappa": float(1 - squared / by_chance) if by_chance else None,
        "constant_mae": float(np.abs(truth - np.median(truth)).mean()),
    }


def _mean_places(values: Array) -> Array:
    """Each value's place in their order. Equal values share the mean of their places."""
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    places: Array = (counts.cumsum() - counts / 2)[which]
    return places


def nearest_ranks(labels: Array, manifest: Manifest) -> Array:
    """Labels with fractions, or between the values of a grid, as ranks that the model can give."""
    whole: Array = manifest.units.rank(
        np.floor(manifest.units.place(labels) + 0.5).astype(np.int64)
    )
    return whole


def confusion(found: Array, truth: Array, manifest: Manifest) -> dict[str, list[Any]]:
    """`counts` has a row for each true rank, and a column for each predicted one."""
    both = np.stack([nearest_ranks(truth, manifest), found])
    ranks, places = np.unique(both, return_inverse=True)
    counts = np.zeros((len(ranks), len(ranks)), int)
    np.add.at(counts, tuple(places.reshape(2, -1)), 1)
    labels = [manifest.classes[rank] if manifest.classes else str(rank) for rank in ranks.tolist()]
    return {"ranks": ranks.tolist(), "labels": labels, "counts": counts.tolist()}


def mae_interval(errors: Array) -> list[float]:
    return mean_interval(np.abs(errors))


def mean_interval(values: Array) -> list[float]:
    """A seeded 95% bootstrap interval."""
    sizes, counts = np.unique(values, return_counts=True)
    draws = np.random.default_rng(0).multinomial(len(values), counts / len(values), _RESAMPLES)
    return [float(end) for end in np.percentile(draws @ sizes / len(values), [2.5, 97.5])]


def label_spread(sample: Sample) -> float:
    text = sample.column("stdv")
    try:
        spread = float(text.replace(",", "."))
    except ValueError:
        spread = np.nan
    if not 0 <= spread < np.inf:
        raise InputError(f"row {sample.row}: the stdv '{text[:40]}' is not a number of 0 or more")
    return spread
