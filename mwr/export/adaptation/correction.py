"""Fit a correction to a user's labels, and find by cross-validation whether it helps.

A list says nothing of the ranks beyond its own. So the correction fades out there, and the
references of those ranks take part in the fit, as images that must not get worse.
"""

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
_AXES, _REWEIGHTINGS, _MOST_ANCHORS = 128, 8, 1000
# A list is narrow if it leaves out the ranks of this share of the references.
_NARROW = 0.1
# It may move images of those ranks by this share of the list's error, on average.
_MOST_MOVE = 0.05


@dataclass(frozen=True)
class Fitter:
    """For each image: the walk's value, the global features and the true rank."""

    values: Array
    features: Array
    truth: Array
    references: Array
    reference_ranks: Array
    ranks: Span
    earlier: Correction | None = None
    """The bundle's own. A narrow list adds to it, and any other replaces it."""

    @cached_property
    def span(self) -> tuple[float, float]:
        """The list's ranks, and those that the model gives them: its scale may be another."""
        half = np.array([-0.5, 0.5])
        ends = np.quantile(self.truth, [0.005, 0.995], method="nearest") + half
        spread = self.truth - self.truth.mean()
        slope = spread @ self.values / (spread @ spread or 1)
        given = self.values.mean() + slope * (ends - self.truth.mean()) + half
        return min(ends[0], given[0]), max(ends[1], given[1])

    @cached_property
    def _beyond(self) -> Array:
        ranks: Array = self.reference_ranks
        return (ranks < self.span[0]) | (ranks > self.span[1])

    @property
    def narrow(self) -> bool:
        return bool(self._beyond.mean() > _NARROW)

    @cached_property
    def _base(self) -> Correction:
        places = tuple(map(float, range(self.ranks[0], self.ranks[1] + 1)))
        unchanged = Correction(places, (0.0,) * self.features.shape[1])
        return (self.earlier if self.narrow else None) or unchanged

    @cached_property
    def _axes(self) -> Array:
        """The references' principal axes, half whitened, so that a few do not outweigh the rest."""
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(self.references.T)))
        spreads = (variances.clip(0) + 1e-4 * variances.mean() + 1e-20) ** 0.25
        scaled: Array = (axes / spreads)[:, -_AXES:]
        return scaled

    def fit(self, kind: str, rows: Array | slice) -> Correction:
        values, features = self.values[rows], self.features[rows].astype(float)
        targets = self.truth[rows] - self._base.apply(values, features, self.ranks)
        axes = self._axes if kind == KINDS[-1] else self._axes[:, :0]
        mean = features.mean(axis=0)
        axes = axes / ((axes.size and ((features - mean) @ axes).std()) or 1.0)
        spread, errors = values.std() or 1.0, targets - np.median(targets)
        (low, high), fade = self.span, 2 * np.abs(errors).mean() + 1e-9

        def line(at: Array) -> Array:
            slope = (at - values.mean()) / spread * (kind != KINDS[0])
            strength = np.interp(at, (low - fade, low, high, high + fade), (0, 1, 1, 0))
            return np.column_stack([strength, strength * slope])

        inputs, weights = np.hstack([line(values), (features - mean) @ axes]), np.ones(len(values))
        if (beyond := self._beyond.nonzero()[0]).size:
            beyond = beyond[:: -(-len(beyond) // _MOST_ANCHORS)]
            # New images of those ranks would have errors like the list's. References lack them.
            noise = np.resize(errors, len(beyond))
            on_line = line(self.reference_ranks[beyond] - noise)
            on_features = (self.references[beyond] - mean) @ axes
            anchors = np.block([[on_line, 0 * on_features], [0 * on_line, on_features]])
            share = min(self._beyond.mean(), 0.99)
            weight = len(values) * share / (1 - share) / len(beyond)
            inputs, targets = np.vstack([inputs, anchors]), np.r_[targets, noise, noise]
            weights = np.r_[weights, np.full(len(anchors), weight)]
        penalties = np.r_[1e-6, _SLOPE_PENALTY, [_FEATURE_PENALTY] * axes.shape[1]]
        solution = _robust_fit(inputs, targets, weights, penalties)
        if self.narrow:
            moves = np.abs(np.hstack([on_line, on_features]) @ solution).mean()
            solution *= min(1, _MOST_MOVE * np.abs(noise).mean() / (moves + 1e-9))
        on_features = axes @ solution[2:]
        places = np.arange(self.ranks[0], self.ranks[1] + 1)
        mapped = self._base.values + line(places) @ solution[:2] - mean @ on_features
        # A falling map would turn the order of the ranks around.
        mapped = (np.maximum.accumulate(mapped) + np.minimum.accumulate(mapped[::-1])[::-1]) / 2
        return Correction(
            tuple(mapped.tolist()), tuple((self._base.weights + on_features).tolist())
        )

    def cross_validated(self, kind: str, folds: Array) -> Array:
        """Each image's corrected value, from a fit that has not seen its fold."""
        found = np.empty(len(folds))
        for fold in np.unique(folds):
            rows = folds == fold
            correction = self.fit(kind, ~rows)
            found[rows] = correction.apply(self.values[rows], self.features[rows], self.ranks)
        return found


def _robust_fit(inputs: Array, targets: Array, counts: Array, penalties: Array) -> Array:
    """Ridge regression under Huber's loss. Least squares would chase the few large errors, and so
    raise the mean absolute error. `counts` says how many images each row stands for.
    """
    weights = counts
    for _ in range(_REWEIGHTINGS):
        weighted = inputs.T * weights
        solution: Array = np.linalg.solve(
            weighted @ inputs + np.diag(penalties), weighted @ targets
        )
        errors = np.abs(targets - inputs @ solution)
        weights = counts / np.maximum(errors, np.median(errors) + 1e-9)
        weights *= counts.sum() / weights.sum()
    return solution
