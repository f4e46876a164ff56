"""How far two runs of one model may differ in their results."""

import numpy as np

from mwr.method.arrays import Array
from mwr.method.walk import GLOBAL, Method

LIMITS = {"fp32": (0.001, 0.03), "fp16": (0.02, 0.15), "int8": (0.15, 0.6)}
"""For each precision, the greatest mean error of rho, and the greatest `rank_shift`."""


def rank_shift(method: Method, found: Array, expected: Array) -> float:
    """The mean distance of two lists of results, in half-widths of the window at each."""
    first, shifts = method.regressors[GLOBAL], []
    for ours, theirs in zip(found.tolist(), expected.tolist(), strict=True):
        window = first.windows[first.window_at[method.round(theirs) - first.group[0]]]
        shifts.append(2 * abs(ours - theirs) / (window.upper - window.lower))
    # One estimate may lie on a rounding edge, where the least difference moves its walk.
    return float(np.mean(sorted(shifts)[:-1]))
