"""The paper's measures of error."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mwr.data.labels import Sample
from mwr.errors import InputError
from mwr.method.arrays import Array
from mwr.runtime.prediction import Prediction

_RESAMPLES = 1000


@dataclass(frozen=True)
class Case:
    sample: Sample
    prediction: Prediction

    @property
    def error(self) -> int:
        return self.prediction.rank - self.sample.rank


def scores(
    errors: Array, rank_step: int, tolerances: Sequence[int], spreads: Array | None = None
) -> dict[str, float]:
    """Shares are in per cent. `spreads` has the standard deviation of each image's label."""
    sizes = np.abs(errors).astype(float)
    found = {
        "mae": sizes.mean(),
        "mse": np.square(sizes).mean(),
        "cs": 100 * (sizes <= 5).mean(),
        **{f"cs{limit}": 100 * (sizes <= limit).mean() for limit in tolerances},
        "accuracy": 100 * (sizes == 0).mean(),
        "one_off": 100 * (sizes <= rank_step).mean(),
    }
    if spreads is not None:
        found["epsilon_error"] = 1 - np.exp(-np.square(sizes / spreads.clip(1e-6)) / 2).mean()
    return {name: float(value) for name, value in found.items()}


def mae_interval(errors: Array) -> list[float]:
    """A seeded 95% bootstrap interval."""
    sizes, counts = np.unique(np.abs(errors), return_counts=True)
    draws = np.random.default_rng(0).multinomial(len(errors), counts / len(errors), _RESAMPLES)
    return [float(end) for end in np.percentile(draws @ sizes / len(errors), [2.5, 97.5])]


def label_spread(sample: Sample) -> float:
    text = sample.column("stdv")
    try:
        spread = float(text.replace(",", "."))
    except ValueError:
        spread = np.nan
    if not 0 <= spread < np.inf:
        raise InputError(f"row {sample.row}: the stdv '{text[:40]}' is not a number of 0 or more")
    return spread
