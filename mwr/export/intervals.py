"""Split conformal intervals, wider at the ranks where errors are larger."""

import math
from collections.abc import Sequence

import numpy as np

from mwr.bundle.manifest import Intervals
from mwr.errors import InputError
from mwr.method.walk import Method
from mwr.runtime.prediction import Prediction

# This share of the images shapes the widths. The rest, which the shape has not seen, scale them.
_SHAPING = 0.25


def check_enough(count: int, coverage: float) -> None:
    if not 0.5 <= coverage < 1:
        raise InputError(f"the coverage is a share from 0.5 to below 1, not {coverage}")
    least = math.ceil(2 / (1 - coverage) - 1e-9)
    if count < least:
        raise InputError(f"{coverage:.0%} intervals need {least} images, and the list has {count}")


def calibrate(
    method: Method, predictions: Sequence[Prediction], truth: Sequence[int], coverage: float
) -> Intervals:
    check_enough(len(truth), coverage)
    errors = np.abs(np.array([each.value for each in predictions]) - truth)
    places = np.array([each.rank for each in predictions]) - method.ranks[0]
    order = np.random.default_rng(0).permutation(len(errors))
    shaping, scaling = np.split(order, [math.ceil(_SHAPING * len(order))])
    axis = np.array([method.scale.position(r) for r in range(method.ranks[0], method.ranks[1] + 1)])
    # The mean error near each rank, drawn toward the overall mean where there are few images.
    distances = (axis[:, None] - axis[places[shaping]]) / (0.07 * np.ptp(axis))
    weights = np.exp(-np.square(distances) / 2)
    typical = (weights @ errors[shaping] + errors[shaping].mean()) / (weights.sum(1) + 1)
    typical += 0.05 * method.rank_step
    scores = np.sort(errors[scaling] / typical[places[scaling]])
    factor = scores[math.ceil((len(scores) + 1) * coverage - 1e-9) - 1]
    return Intervals(coverage, len(errors), tuple(np.round(factor * typical, 4).tolist()))
