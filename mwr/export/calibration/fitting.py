"""Fit a bundle's distribution, and the tail of its intervals, on labelled images.

Three things speak of each threshold, "this rank or more": how far the result lies from it, the
table at the windows around it, and a small linear head that is fitted on the references. A
logistic regression weighs them, with weights that change slowly along the scale. All are linear in
the `evidence`, so the outcome is one matrix. Nothing here needs PyTorch.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mwr.bundle.manifest import Calibration
from mwr.errors import InputError
from mwr.method.arrays import Array, Arrays
from mwr.method.distribution import Distribution, from_log_odds
from mwr.method.regressors import GLOBAL, Method

MOST_IMAGES = 2000
_SOURCES = (("table",), ("head",), ("table", "head"))
_FOLDS, _KNOTS, _THRESHOLDS, _MOST_REFERENCES = 5, 6, 32, 4000
# One over the variance that is expected of a source's weight, and of its change at a knot.
_WEIGHT_PENALTY, _KNOT_PENALTY, _HEAD_PENALTY = 1.0, 8.0, 4.0
# Balancing counts the images within about this share of the scale. It takes no part for rarer than
# the average by more than this factor.
_NEAR, _RAREST = 0.025, 5


def least_images(coverage: float) -> int:
    if not 0.5 <= coverage < 1:
        raise InputError(f"the coverage is a share from 0.5 to below 1, not {coverage}")
    return math.ceil(2 / (1 - coverage) - 1e-9)


def check_enough(count: int, coverage: float, no_face: int = 0) -> None:
    if count < (least := least_images(coverage)):
        found = f"{count} with a face, and {no_face} with none" if no_face else count
        possible = math.floor(100 - 200 / max(1, count)) / 100
        raise InputError(
            f"{coverage:.0%} intervals need {least} images, and the list has {found}: add more"
            + (f", or settle for --coverage {possible}" if possible >= 0.5 else "")
        )


@dataclass(frozen=True)
class Observed:
    """A row for each image, and then for some poor copies. Ranks are as the method counts them."""

    evidence: Array
    rank: Array
    """What the bundle gave, for each image but not for the copies."""
    truth: Array
    copied: Array
    """The image that each copy was made from."""

    def with_copies(self, values: Array) -> Array:
        return np.concatenate([values, values[self.copied]])


@dataclass(frozen=True)
class Calibrated:
    weights: Array
    calibration: Calibration
    unseen_intervals: Array
    """Each image's interval from a calibration that has not seen it."""


def calibrate(
    method: Method,
    arrays: Arrays,
    seen: Observed,
    coverage: float,
    folds: Array | None = None,
    balance: float = 0,
) -> Calibrated:
    """`arrays` has the references. `folds` can keep the images of one person together.

    Toward a `balance` of 1, the images count as if each part of the scale had equally many.
    """
    count, shares = len(seen.truth), _shares(method, seen.truth, balance)
    blend = _Blend(method, arrays, seen, seen.with_copies(shares))
    folds = (np.random.default_rng(0).permutation(count) if folds is None else folds) % _FOLDS
    tried = {each: blend.cross_validated(each, seen.with_copies(folds)) for each in _SOURCES}
    sources = min(tried, key=lambda each: blend.loss(tried[each]))
    probabilities, weights = from_log_odds(tried[sources][:count]), blend.fit(sources, slice(None))
    scores, intervals = _scores(method, probabilities, seen), np.empty((count, 2), np.int64)
    for fold in np.unique(folds):
        rows = folds == fold
        unseen = Distribution(method, weights, _tail(scores[~rows], shares[~rows], coverage))
        intervals[rows] = unseen.interval(probabilities[rows], seen.rank[rows])
    return Calibrated(
        weights, Calibration(coverage, count, _tail(scores, shares, coverage), sources), intervals
    )


def _scores(method: Method, probabilities: Array, seen: Observed) -> Array:
    """An interval holds an image's label as long as the tail is below its score."""
    places = (
        ((seen.truth - method.ranks[0]) / method.rank_step).clip(0, len(method.steps) - 1).round(6)
    )
    rows, up_to = np.arange(len(places)), probabilities.cumsum(axis=1)
    low = up_to[rows, np.floor(places).astype(int)]
    high = (1 - up_to + probabilities)[rows, np.ceil(places).astype(int)]
    return np.where(seen.truth < seen.rank, low, np.where(seen.truth > seen.rank, high, 1))


def _shares(method: Method, truth: Array, balance: float) -> Array:
    """How much each image counts. They count 1 on average."""
    places = np.interp(truth, method.steps, _along(method, method.steps))
    near = np.exp(-np.square((places[:, None] - places) / _NEAR) / 2).mean(axis=1)
    shares: Array = near.clip(near.mean() / _RAREST) ** -balance
    shares /= shares.mean()
    return shares


def _along(method: Method, ranks: Array) -> Array:
    """From 0 to 1. The ranks alone would crowd one end, and their logs the other."""
    along: Array = (_scaled(method.scale.positions(ranks)) + _scaled(ranks)) / 2
    return along


def _tail(scores: Array, shares: Array, coverage: float) -> float:
    """Split conformal prediction. The cap keeps a hard image's interval wide among easy ones."""
    order, room = np.argsort(scores), (shares.sum() + 1) * (1 - coverage) + 1e-9
    missed = max(1, int(shares[order].cumsum().searchsorted(room, "right")))
    return float(np.clip(scores[order[missed - 1]] - 1e-6, 0, 1 - coverage))


class _Blend:
    def __init__(self, method: Method, arrays: Arrays, seen: Observed, shares: Array) -> None:
        self.shares = shares[:, None]
        self.method, self.arrays, self.evidence = method, arrays, seen.evidence.astype(float)
        self.cuts = method.steps[1:] - method.rank_step / 2
        self.edges = method.scale.positions(self.cuts)
        self.along = _along(method, self.cuts)
        self.used = np.unique(self.along.searchsorted(np.linspace(0, self.along[-1], _THRESHOLDS)))
        self.knots = _hats(self.along, np.linspace(0, 1, min(_KNOTS, len(self.cuts))))
        self.truth = seen.with_copies(seen.truth).clip(*method.ranks)
        self.targets = self.truth[:, None] >= self.cuts[self.used]
        self.matrices = {"result": self._result, "table": self._table(), "head": self._head()}
        self.signals = {k: self.evidence @ each[:, self.used] for k, each in self.matrices.items()}
        # The thresholds that are in doubt for one image are far from independent trials.
        self.weight = 1 / max(1, (1 - np.tanh(self.signals["result"] / 2) ** 2).sum(axis=1).mean())

    def _empty(self) -> Array:
        return np.zeros((self.evidence.shape[1], len(self.cuts)))

    @cached_property
    def _result(self) -> Array:
        """Errors that are logistic on the scale, and of the size that these images have."""
        scale, matrix = self.method.scale, self._empty()
        least = scale.position(self.method.ranks[0])
        error = np.abs(self.evidence[:, -2] + least - scale.positions(self.truth)).mean()
        step = np.diff(scale.positions(self.method.steps)).min()
        matrix[-2], matrix[-1] = 1, least - self.edges
        return matrix * math.log(4) / max(float(error), step / 8)

    def _table(self) -> Array:
        """A line through the windows near each threshold, which also reaches beyond the last."""
        (middle, half), matrix = self.method.shapes[GLOBAL], self._empty()
        gaps = (middle[:, None] - self.edges) / np.median(half)
        near = np.exp(-np.square(gaps / np.maximum(0.5, np.abs(gaps).min(axis=0))) / 2)
        near /= near.sum(axis=0)
        centre = (near * gaps).sum(axis=0)
        spread = (near * np.square(gaps - centre)).sum(axis=0) + 0.02
        matrix[: len(middle)] = 2 * near * (1 - centre * (gaps - centre) / spread)
        return matrix

    def _head(self) -> Array:
        """A logistic regression for each threshold, on the references' main axes."""
        some = slice(None, None, -(-len(self.arrays["ranks"]) // _MOST_REFERENCES))
        references, axes = self.arrays["references"][some], self.arrays["whitening"].astype(float)
        mean = references.mean(axis=0)
        inputs = np.column_stack([(references - mean) @ axes, np.ones(len(references))])
        penalties = np.r_[[_HEAD_PENALTY] * axes.shape[1], 0.02]
        fitted = np.column_stack(
            [
                _logistic(inputs, self.arrays["ranks"][some] >= cut, penalties)
                for cut in self.cuts[self.used]
            ]
        )
        fitted, matrix = fitted @ _hats(self.along, self.along[self.used]).T, self._empty()
        matrix[-2 - len(axes) : -2] = axes @ fitted[:-1]
        matrix[-1] = fitted[-1] - mean @ axes @ fitted[:-1]
        return matrix

    def fit(self, sources: tuple[str, ...], rows: Array | slice) -> Array:
        names, basis = ("result", *sources), np.column_stack([np.ones(len(self.cuts)), self.knots])
        signals = [self.signals[name][rows] for name in names]
        signals.append(np.ones_like(signals[0]))
        inputs = np.concatenate([each[..., None] * basis[self.used] for each in signals], axis=2)
        penalties = np.tile([_WEIGHT_PENALTY] + [_KNOT_PENALTY] * self.knots.shape[1], len(signals))
        # With few images it stays near the result alone.
        found = _logistic(
            inputs.reshape(-1, len(penalties)),
            self.targets[rows].ravel(),
            penalties / self.weight,
            signals[0].ravel(),
            self.shares[rows].repeat(len(self.used)),
        )
        gains = found.reshape(len(signals), -1) @ basis.T
        weights = self._result + sum(
            self.matrices[name] * gain for name, gain in zip(names, gains[:-1], strict=True)
        )
        weights[-1] += gains[-1]
        return weights

    def cross_validated(self, sources: tuple[str, ...], folds: Array) -> Array:
        log_odds = np.empty((len(folds), len(self.cuts)))
        for fold in np.unique(folds):
            rows = folds == fold
            log_odds[rows] = self.evidence[rows] @ self.fit(sources, ~rows)
        return log_odds

    def loss(self, log_odds: Array) -> float:
        return _log_loss(log_odds[:, self.used], self.targets, self.shares)


def _scaled(values: Array) -> Array:
    scaled: Array = (values - values[0]) / (np.ptp(values) or 1)
    return scaled


def _hats(at: Array, knots: Array) -> Array:
    """The weights that interpolate between the knots, with a row for each place."""
    return np.column_stack([np.interp(at, knots, one) for one in np.eye(len(knots))])


def _log_loss(log_odds: Array, targets: Array, shares: Array | float) -> float:
    return float((shares * np.logaddexp(0, np.where(targets, -log_odds, log_odds))).sum())


def _logistic(
    inputs: Array,
    targets: Array,
    penalties: Array,
    offset: Array | float = 0,
    shares: Array | float = 1,
) -> Array:
    """Ridge logistic regression, by Newton's method."""

    def loss(weights: Array) -> float:
        return (
            _log_loss(inputs @ weights + offset, targets, shares)
            + float(penalties @ weights**2) / 2
        )

    weights = np.zeros(inputs.shape[1])
    least = loss(weights)
    while True:
        chances = (1 + np.tanh((inputs @ weights + offset) / 2)) / 2
        slope = inputs.T @ (shares * (chances - targets)) + penalties * weights
        step = np.linalg.solve(
            (inputs.T * (shares * chances * (1 - chances))) @ inputs + np.diag(penalties), slope
        )
        while (lower := loss(weights - step)) > least:
            step /= 2
        if not lower < least - 0.01:
            return weights
        weights, least = weights - step, lower
