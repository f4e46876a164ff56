"""Split conformal intervals, wider at the ranks where errors are larger."""

import logging
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from mwr.bundle.manifest import Intervals
from mwr.data.labels import Sample
from mwr.errors import InputError
from mwr.method.arrays import Array
from mwr.method.regressors import Method
from mwr.progress import progress
from mwr.runtime.predictor import Predictor

if TYPE_CHECKING:
    from mwr.export.draft import Draft

log = logging.getLogger(__name__)

# This share of the images shapes the widths. The rest, which the shape has not seen, scale them.
_SHAPING = 0.25


def check_enough(count: int, coverage: float, no_face: int = 0) -> None:
    if not 0.5 <= coverage < 1:
        raise InputError(f"the coverage is a share from 0.5 to below 1, not {coverage}")
    least = math.ceil(2 / (1 - coverage) - 1e-9)
    if count < least:
        found = f"{count} with a face, and {no_face} with none" if no_face else count
        possible = math.floor(100 - 200 / max(1, count)) / 100
        raise InputError(
            f"{coverage:.0%} intervals need {least} images, and the list has {found}: add more"
            + (f", or settle for --coverage {possible}" if possible >= 0.5 else "")
        )


def add_intervals(draft: "Draft", held: Sequence[Sample], coverage: float) -> None:
    with Predictor(draft.folder, "cpu") as model:
        paths = (sample.path for sample in progress(held, "intervals"))
        values, manifest = (
            model.predict_batch(paths, aligned=True, columns=True).value,
            model.manifest,
        )
    truth, place = np.array([sample.label for sample in held]), manifest.units.place
    found = calibrate(manifest.method, place(values), place(truth), coverage)
    log.info("Calibrated %.0f%% intervals on %d images", 100 * coverage, len(held))
    draft.change(intervals=found)


def calibrate(method: Method, values: Array, truth: Array, coverage: float) -> Intervals:
    """From unrounded results and the true ranks, both as the method counts them."""
    errors = np.abs(values - truth)
    places = method.round(values) - method.ranks[0]
    order = np.random.default_rng(0).permutation(len(errors))
    shaping, scaling = np.split(order, [math.ceil(_SHAPING * len(order))])
    scaling = scaling if len(scaling) else shaping
    axis = np.array([method.scale.position(r) for r in range(method.ranks[0], method.ranks[1] + 1)])
    # The mean error near each rank, drawn toward the overall mean where there are few images.
    distances = (axis[:, None] - axis[places[shaping]]) / (0.07 * np.ptp(axis))
    weights = np.exp(-np.square(distances) / 2)
    typical = (weights @ errors[shaping] + errors[shaping].mean()) / (weights.sum(1) + 1)
    typical += 0.05 * method.rank_step
    scores = np.sort(errors[scaling] / typical[places[scaling]])
    factor = scores[min(len(scores), math.ceil((len(scores) + 1) * coverage - 1e-9)) - 1]
    # An interval's ends are rounded inward, which would drop a label that lies between two ranks.
    slack = method.rank_step / 2 * bool(np.any(np.abs(truth - np.round(truth)) > 1e-6))
    return Intervals(coverage, len(errors), tuple(np.round(factor * typical + slack, 4).tolist()))
