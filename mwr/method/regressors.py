"""What a bundle knows of its regressors: their windows, and the stages of a walk."""

from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct

from mwr.method.arrays import Array
from mwr.method.windows import Scale, Span

GLOBAL = 0
ALL = slice(None)
# A little more, so that the order of a sum cannot decide which way a half goes.
_HALF = 0.5 + 1e-9


class Reference(Struct, frozen=True, forbid_unknown_fields=True):
    row: int
    """Its row in the label list, as an editor numbers them."""
    file: str
    index: int
    """Its place among the regressor's references."""


class Window(Struct, frozen=True, forbid_unknown_fields=True):
    lower: int
    upper: int
    lower_reference: Reference
    upper_reference: Reference
    gamma: float | None
    """None where the head compares with the two ranks' mean features. The references are then
    those that lie nearest to these.
    """


class Regressor(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    encoder: int
    group: Span
    windows: tuple[Window, ...]
    window_at: tuple[int, ...]
    """The index into `windows` for each integer estimate in the group."""


class Method(Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    """All that a walk needs besides the tables. The global regressor comes first."""

    regressors: tuple[Regressor, ...]
    scale: Scale
    rank_step: int
    neighbours: int
    global_steps: int
    local_steps: int
    average_circles: bool = False
    """A walk that comes back to a rank ends there, with the mean of the estimates on its circle.
    Without this it goes round until its limit of steps, as in the paper.
    """

    def __post_init__(self) -> None:
        if not self.regressors or min(self.rank_step, self.neighbours, self.global_steps) < 1:
            raise ValueError("a method needs a regressor, and counts of at least 1")
        if self.local_steps < 0:
            raise ValueError("the local stage takes 0 steps or more")
        for each in self.regressors:
            if (
                len(each.window_at) != each.group[1] - each.group[0] + 1
                or not all(0 <= column < len(each.windows) for column in each.window_at)
                or not all(window.lower < window.upper for window in each.windows)
            ):
                raise ValueError(f"the windows of {each.name} do not fit its group")
        least = min(window.lower for each in self.regressors for window in each.windows)
        if self.scale.geometric and least + self.scale.offset <= 0:
            raise ValueError(f"geometric windows take the log of a rank, and one starts at {least}")
        if not all(columns for stage, _ in self.stages for columns in stage.values()):
            raise ValueError("the groups do not cover the ranks")

    @cached_property
    def ranks(self) -> Span:
        return self.regressors[GLOBAL].group

    @cached_property
    def steps(self) -> Array:
        """Every rank that a walk can end on, in rising order."""
        return np.arange(self.ranks[0], self.ranks[1] + 1, self.rank_step)

    @cached_property
    def stages(self) -> list[tuple[dict[int, list[tuple[int, int]]], int]]:
        """For each stage, the (regressor, window) pairs at each estimate, and its most steps."""

        def lookup(members: range) -> dict[int, list[tuple[int, int]]]:
            return {
                rank: [
                    (index, each.window_at[rank - each.group[0]])
                    for index, each in enumerate(self.regressors)
                    if index in members and each.group[0] <= rank <= each.group[1]
                ]
                for rank in range(self.ranks[0], self.ranks[1] + 1)
            }

        stages = [(lookup(range(1)), self.global_steps)]
        if len(self.regressors) > 1 and self.local_steps:
            stages.append((lookup(range(1, len(self.regressors))), self.local_steps))
        return stages

    @cached_property
    def shapes(self) -> list[tuple[Array, Array]]:
        """For each regressor, the middle and the half-width of each window, on the scale."""
        pairs = [
            np.array([self.scale.middle_and_half(w.lower, w.upper) for w in each.windows])
            for each in self.regressors
        ]
        return [(each[:, 0], each[:, 1]) for each in pairs]

    def heads_on(self, encoder: int) -> list[int]:
        return [i for i, each in enumerate(self.regressors) if each.encoder == encoder]

    def estimate(self, regressor: int, rho: Array | float, window: int | slice = ALL) -> Any:
        """The unrounded rank that rho stands for in one window, or along the last axis in all.

        `mwr.export.variant_files` has the same step for ONNX graphs.
        """
        middle, half = self.shapes[regressor]
        position = rho * half[window] + middle[window]
        return np.exp(position) - self.scale.offset if self.scale.geometric else position

    def round(self, values: Any) -> Any:
        """The nearest ranks, halves upward. Ranks ten apart, like decades, stay ten apart."""
        (lowest, highest), step = self.ranks, self.rank_step
        steps = (values - lowest) / step + _HALF
        ranks = np.floor(steps).astype(np.int64) * step + lowest
        return np.minimum(np.maximum(ranks, lowest), highest)
