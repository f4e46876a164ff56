"""Fit a correction to a user's labels, and find by cross-validation whether it helps."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mwr.method.arrays import Array
from mwr.method.correction import Correction
from mwr.method.windows import Span

KINDS = ("shift", "line", "line and features")
"""From the simplest. The first two map the walk's value, and the last adds a ridge fit."""

# Each is worth about so many images that ask for no change.
_SLOPE_PENALTY, _FEATURE_PENALTY = 1.0, 100.0
_AXES, _REWEIGHTINGS = 128, 8


@dataclass(frozen=True)
class Fitter:
    """For each image: the walk's value, the global features and the true rank."""

    values: Array
    features: Array
    truth: Array
    references: Array
    ranks: Span

    @cached_property
    def _axes(self) -> Array:
        """The references' principal axes, half whitened, so that a few do not outweigh the rest."""
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(self.references.T)))
        spreads = (variances.clip(0) + 1e-4 * variances.mean() + 1e-20) ** 0.25
        scaled: Array = (axes / spreads)[:, -_AXES:]
        return scaled

    def fit(self, kind: str, rows: Array | slice) -> Correction:
        values, features = self.values[rows], self.features[rows].astype(float)
        centre, spread = values.mean(), values.std() or 1.0
        axes = self._axes if kind == KINDS[-1] else self._axes[:, :0]
        projected = (features - features.mean(axis=0)) @ axes
        scale = (projected.size and projected.std()) or 1.0
        slope = (values - centre) / spread * (kind != KINDS[0])
        inputs = np.column_stack([np.ones(len(values)), slope, projected / scale])
        penalties = np.r_[0, _SLOPE_PENALTY, [_FEATURE_PENALTY] * axes.shape[1]]
        shift, tilt, *weights = _robust_fit(inputs, self.truth[rows] - values, penalties)
        on_features = axes @ np.array(weights) / scale
        # A falling line would turn the order of the ranks around.
        line = max(0, 1 + tilt / spread) * (np.arange(self.ranks[0], self.ranks[1] + 1) - centre)
        mapped = line + centre + shift - features.mean(axis=0) @ on_features
        return Correction(tuple(mapped.tolist()), tuple(on_features.tolist()))

    def cross_validated(self, kind: str, folds: Array) -> Array:
        """Each image's corrected value, from a fit that has not seen its fold."""
        found = np.empty(len(folds))
        for fold in np.unique(folds):
            rows = folds == fold
            correction = self.fit(kind, ~rows)
            found[rows] = correction.apply(self.values[rows], self.features[rows], self.ranks)
        return found


def _robust_fit(inputs: Array, targets: Array, penalties: Array) -> Array:
    """Ridge regression under Huber's loss. Least squares would chase the few large errors, and so
    raise the mean absolute error.
    """
    weights = np.ones(len(targets))
    for _ in range(_REWEIGHTINGS):
        weighted = inputs.T * weights
        solution: Array = np.linalg.solve(
            weighted @ inputs + np.diag(penalties), weighted @ targets
        )
        errors = np.abs(targets - inputs @ solution)
        weights = 1 / np.maximum(errors, np.median(errors) + 1e-9)
        weights /= weights.mean()
    return solution
