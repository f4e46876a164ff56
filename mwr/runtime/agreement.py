"""Whether two runs of one model agree in their results."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mwr.bundle.manifest import Manifest, Variant
from mwr.data.images.loading import Pixels
from mwr.method.arrays import Array
from mwr.method.regressors import GLOBAL
from mwr.runtime.backends.interface import Backend
from mwr.runtime.results.prediction import PredictionColumns, concatenate
from mwr.runtime.results.reporter import Reporter

LIMITS = {"fp32": (0.001, 0.03), "fp16": (0.02, 0.15), "bf16": (0.05, 0.3), "int8": (0.15, 0.6)}
"""For each precision, the greatest `rho_error` and the greatest `rank_shift`."""


@dataclass(frozen=True)
class Agreement:
    """How closely one run follows another, which is PyTorch's for a new bundle."""

    variant: Variant
    """The files of the precision that ran."""
    batch: int
    images: int
    same_ranks: int
    """How many of the images got the same final rank."""
    mean_shift: float
    """How far the ranks moved on average."""
    rank_shift: float
    """The same in half-widths of a window, and without the image that moved furthest."""
    rho_error: float = 0.0
    """Where the tables were compared: the mean error of rho, in the worst regressor."""

    @property
    def holds(self) -> bool:
        rho_limit, shift_limit = LIMITS[self.variant.precision]
        return self.rho_error <= rho_limit and self.rank_shift <= shift_limit

    @property
    def same_percent(self) -> float:
        return 100 * self.same_ranks / self.images

    def __str__(self) -> str:
        device = "" if self.variant.device == "any" else f" for {self.variant.device}"
        return (
            f"{self.variant.precision}{device}, batch {self.batch}: {self.same_ranks} of "
            f"{self.images} final ranks are equal, and rho differs by {self.rho_error:.1e}"
        )


def ranked(
    manifest: Manifest, backend: Backend, images: Pixels, batch: int, apply: Any = map
) -> PredictionColumns:
    """Every image, in full batches. The last is filled from the start of the list."""
    reporter = Reporter(manifest, backend.arrays)

    def one_batch(start: int) -> PredictionColumns:
        with backend.load(images.take(range(start, start + batch), 0, mode="wrap")) as loaded:
            return reporter.report(loaded)

    return concatenate(list(apply(one_batch, range(0, len(images), batch))))


def compare(
    manifest: Manifest,
    variant: Variant,
    batch: int,
    found: Mapping[str, Array],
    expected: Mapping[str, Array],
) -> Agreement:
    """Each run has its `rank`, and may have its `value`: made-up images can all have one rank."""
    method, shifts = manifest.method, []
    windows = method.regressors[GLOBAL].windows
    halves = [(windows[at].upper - windows[at].lower) / 2 for at in method.regressors[0].window_at]
    for key in found.keys() & expected.keys() & {"rank", "value"}:
        ours, theirs = (manifest.units.place(run[key]) for run in (found, expected))
        each = np.abs(ours - theirs) / np.take(halves, method.round(theirs) - method.ranks[0])
        # One estimate may lie on a rounding edge, where the least difference moves its walk.
        shifts.append(float(np.sort(each)[:-1].sum() / max(1, len(each) - 1)))
    moved = np.abs(found["rank"] - expected["rank"].astype(found["rank"].dtype))
    return Agreement(variant, batch, len(moved), int(np.sum(moved == 0)), moved.mean(), max(shifts))
