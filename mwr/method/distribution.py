"""How likely each rank is.

A head learns the mean of the clamped rho, so `(1 + rho) / 2` is nearly the chance that the rank
lies above the window's middle, and the table is nearly a distribution. Calibration leaves one
matrix, from the table, the features and the result to the log odds of "this rank or more".
"""

from dataclasses import dataclass

import numpy as np

from mwr.method.arrays import Array, product
from mwr.method.regressors import GLOBAL, Method

SUREST = 1 - 1e-4
"""Nearer to the end of its window, an estimate in FP32 no longer tells how near."""


def evidence(method: Method, table: Array, features: Array, value: Array) -> Array:
    """A row for each image: atanh(rho) of each global window, the features, the value's position
    on the scale counted from the least rank's, and 1.
    """
    (middle, half), scale, windows = method.shapes[GLOBAL], method.scale, table.shape[1]
    rows = np.empty((len(table), windows + features.shape[1] + 2), np.float32)
    rho = (scale.positions(table) - middle) / half
    rows[:, :windows] = np.arctanh(np.minimum(np.maximum(rho, -SUREST), SUREST))
    rows[:, windows:-2], rows[:, -1] = features, 1
    rows[:, -2] = scale.positions(value) - scale.position(method.ranks[0])
    return rows


def from_log_odds(log_odds: Array) -> Array:
    """Each rank's probability. Sorting keeps the chance of "or more" from rising with the rank."""
    below, halves = np.empty((len(log_odds), log_odds.shape[1] + 2)), log_odds.astype(float) / -2
    halves.sort()
    below[:, 0], below[:, 1:-1], below[:, -1] = -1, np.tanh(halves), 1
    probabilities: Array = (below[:, 1:] - below[:, :-1]) / 2
    return probabilities


@dataclass(frozen=True)
class Distribution:
    """Ranks and values are as the method counts them, and not in the user's unit."""

    method: Method
    weights: Array
    """From the `evidence` to the log odds of each of `method.steps` but the least, or more."""
    tail: float
    """An interval leaves out at most this much probability at each end."""

    def probabilities(self, table: Array, features: Array, value: Array) -> Array:
        """From the global regressor's table and features, and the value after any correction."""
        return from_log_odds(product(evidence(self.method, table, features, value), self.weights))

    def interval(self, probabilities: Array, rank: Array) -> Array:
        """The least and the greatest plausible rank of each image. They hold its `rank`."""
        up_to, steps = np.add.accumulate(probabilities, 1), self.method.steps
        up_to[:, -1] = 1
        ends = np.empty((len(rank), 2), np.int64)
        np.minimum(steps.take((up_to > self.tail).argmax(1)), rank, out=ends[:, 0])
        np.maximum(steps.take((up_to >= 1 - self.tail).argmax(1)), rank, out=ends[:, 1])
        return ends
