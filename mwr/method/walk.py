"""The moving window, as a walk through a table of estimates.

Each window has one fixed pair of references, so one head call gives an image's unrounded estimate
for every window. Iterating is then a matter of looking them up.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct

from mwr.method.arrays import Array
from mwr.method.units import Rank
from mwr.method.windows import Scale, Span

GLOBAL = 0
ALL = slice(None)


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
    gamma: float


class Regressor(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    encoder: int
    group: Span
    windows: tuple[Window, ...]
    window_at: tuple[int, ...]
    """The index into `windows` for each integer estimate in the group."""


@dataclass(frozen=True)
class Step:
    """One line of a trace: what one regressor said at one step of the walk."""

    regressor: str
    """`global`, or `local0`, `local1` and so on."""
    step: int
    """From 1 in each stage. Where two groups overlap, two lines have the same number."""
    start: Rank
    """The rank that the step began with."""
    lower: Rank
    """The rank of the window's lower reference."""
    upper: Rank
    """The rank of its upper reference."""
    rho: float
    """Where the image lies between them, from -1 to 1."""
    estimate: float
    """The rank that rho stands for, before rounding."""
    rank: Rank
    """Where the step ended: the mean of its estimates, rounded."""
    lower_file: str = ""
    """The lower reference's file, as the label list named it."""
    upper_file: str = ""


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
        if len(self.regressors) > 1:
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

    def estimate(self, regressor: int, rho: Array | float, window: int | slice = ALL) -> Any:
        """The unrounded rank that rho stands for in one window, or along the last axis in all.

        `mwr.export.head_graph` has the same step for ONNX graphs.
        """
        middle, half = self.shapes[regressor]
        position = rho * half[window] + middle[window]
        return np.exp(position) - self.scale.offset if self.scale.geometric else position

    def round(self, value: float) -> int:
        """The nearest rank, halves upward. Ranks ten apart, like decades, stay ten apart."""
        lowest, highest = self.ranks
        rank = lowest + math.floor((value - lowest) / self.rank_step + 0.5) * self.rank_step
        return lowest if rank < lowest else highest if rank > highest else rank


class Walk:
    """One image's way to its rank. It can pause for a table and resume where it stood."""

    def __init__(self, method: Method, neighbours_mean: float, trace: bool = False) -> None:
        self.method = method
        self.value = neighbours_mean
        self.initial_rank = self.global_rank = self.rank = method.round(neighbours_mean)
        self.converged = False
        self.trace: list[Step] | None = [] if trace else None
        self._stage = self._steps = 0
        self._visited: dict[int, float] = {}

    def advance(self, tables: Mapping[int, Sequence[float]]) -> list[int]:
        """Go as far as the tables allow. Returns the regressors needed next, none at the end."""
        method = self.method
        while self._stage < len(method.stages):
            lookup, limit = method.stages[self._stage]
            columns = lookup[self.rank]
            total = 0.0
            for regressor, column in columns:
                if regressor not in tables:
                    return [index for index, _ in columns if index not in tables]
                total += tables[regressor][column]
            self.value = total / len(columns)
            rank = method.round(self.value)
            self.converged = rank == self.rank
            circled = method.average_circles and not self.converged and self._closes_circle(rank)
            if circled:
                rank = method.round(self.value)
            self._steps += 1
            if self.trace is not None:
                self.trace += [self._step(r, c, tables[r][c], rank) for r, c in columns]
            self.rank = rank
            if self.converged or circled or self._steps >= limit:  # The stopping rule.
                if self._stage == 0:
                    self.global_rank = rank
                self._stage, self._steps, self._visited = self._stage + 1, 0, {}
        return []

    def _closes_circle(self, rank: int) -> bool:
        """Whether the walk has been at `rank` before. Its value is then the circle's mean."""
        self._visited[self.rank] = self.value
        if rank not in self._visited:
            return False
        circle = list(self._visited.values())[list(self._visited).index(rank) :]
        self.value = sum(circle) / len(circle)
        return True

    def _step(self, index: int, column: int, estimate: float, rank: int) -> Step:
        regressor = self.method.regressors[index]
        window = regressor.windows[column]
        lower, upper = window.lower, window.upper
        rho = max(-1.0, min(1.0, self.method.scale.rho(estimate, lower, upper)))
        numbers = self._steps, self.rank, lower, upper, rho, estimate, rank
        files = window.lower_reference.file, window.upper_reference.file
        return Step(regressor.name, *numbers, *files)
