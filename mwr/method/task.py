"""An ordinal task: its ranks, windows and groups, with defaults drawn from the ranks found."""

import math
from collections.abc import Iterable

from msgspec import Struct

from mwr.errors import InputError
from mwr.method.groups import format_groups, parse_groups
from mwr.method.units import Units
from mwr.method.windows import Scale, Span, authors_window, centred_window, check_range


class Task(Struct, frozen=True, forbid_unknown_fields=True):
    ranks: Span
    rank_step: int
    scale: Scale
    tau: float
    alpha: int
    groups: tuple[Span, ...]
    classes: tuple[str, ...] = ()
    window_rule: str = "centred"
    pair_error: str = "absolute"
    neighbours: int = 5
    global_steps: int = 10
    local_steps: int = 10
    units: Units = Units()
    average_circles: bool = False

    @property
    def spans(self) -> tuple[Span, ...]:
        """The estimates that each regressor serves, the global one first."""
        return (self.ranks, *self.groups)

    def windows(self, regressor: int, ranks: Iterable[int]) -> list[Span]:
        """The window for each of a regressor's estimates, given the ranks that have references."""
        present = sorted(set(ranks))
        check_range(present)
        low, high = self.spans[regressor]
        if self.window_rule == "authors":
            return [authors_window(e, present, self.tau) for e in range(low, high + 1)]
        return [centred_window(e, present, self.scale, self.tau) for e in range(low, high + 1)]

    def reach(self, regressor: int, ranks: Iterable[int]) -> Span:
        """The ranks that a regressor meets: its group and alpha beyond, and its windows' ends."""
        ends = [end for window in self.windows(regressor, ranks) for end in window]
        low, high = self.spans[regressor]
        return min(low - self.alpha, *ends), max(high + self.alpha, *ends)

    def __str__(self) -> str:
        scheme = "geometric" if self.scale.geometric else "arithmetic"
        grid = self.units.values
        return (f"labels {grid[0]} to {grid[-1]} as " if grid else "") + (
            f"ranks {self.ranks[0]} to {self.ranks[1]}, {scheme} windows, tau {self.tau:g}, "
            f"alpha {self.alpha}, groups {format_groups(self.groups)}"
        )


def regressor_name(index: int) -> str:
    return f"local{index - 1}" if index else "global"


def make_task(
    ranks: Iterable[int],
    scheme: str | None = None,
    tau: float | None = None,
    alpha: int | None = None,
    groups: str | None = None,
    classes: tuple[str, ...] = (),
    units: Units | None = None,
) -> Task:
    """Long ranges that start near zero get the paper's settings for ages, others those for HCI."""
    present = sorted(set(ranks))
    check_range(present)
    lowest, highest = present[0], present[-1]
    step = 1 if classes or units else math.gcd(*(rank - lowest for rank in present))
    length = (highest - lowest) // step
    like_ages = length >= 20 and lowest >= 0 and highest >= 2 * lowest and not (classes or units)
    geometric = scheme == "geometric" if scheme else like_ages
    margin = step * max(1, round(length / 4) if length <= 10 else max(2, round(length / 10)))
    if tau is None:
        tau = 0.1 if geometric else margin
    if alpha is None:
        alpha = step * max(6, length // 20) if like_ages else margin
    if not 0 < tau < math.inf or alpha < 0:
        raise InputError(f"tau must be above 0 and alpha at least 0, not {tau} and {alpha}")
    if groups is None:
        groups = "geometric" if like_ages else "equal" if len(present) >= 5 else "none"
    scale = Scale(geometric, max(0, 1 - lowest) if geometric else 0)
    spans = parse_groups(groups, lowest, highest)
    windows = step, scale, tau, alpha, spans
    return Task((lowest, highest), *windows, classes, units=units or Units(), average_circles=True)
