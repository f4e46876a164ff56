"""The moving window for one image, step by step, as the paper has it.

Traces come from here, and export and the tests hold the other forms of the walk to this one.
"""

from collections.abc import Callable
from dataclasses import dataclass

from mwr.method.regressors import Method
from mwr.method.units import Rank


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
    """The lower reference's file: a digest of its bytes, or its name if the bundle keeps names."""
    upper_file: str = ""


@dataclass(frozen=True)
class Walk:
    ranks: list[int]
    """The first guess, and the rank after each stage."""
    value: float
    converged: bool
    trace: list[Step]


def walk(method: Method, start: float, estimate: Callable[[int, int], float]) -> Walk:
    """`estimate` is given a regressor and one of its windows, and returns an unrounded rank."""
    ranks, trace = [int(method.round(start))], []
    for windows_at, limit in method.stages:
        rank, starts, values = ranks[-1], [], []
        for step in range(limit):
            said = {window: estimate(*window) for window in windows_at[rank]}
            starts.append(rank)
            values.append(sum(said.values()) / len(said))
            value, rank = values[-1], int(method.round(values[-1]))
            converged = rank == starts[-1]
            ended = converged or (method.average_circles and rank in starts)  # The stopping rule.
            if ended:
                circle = values[-1:] if converged else values[starts.index(rank) :]
                value = sum(circle) / len(circle)
                rank = int(method.round(value))
            trace += [_line(method, *each, step + 1, starts[-1], rank) for each in said.items()]
            if ended:
                break
        ranks.append(rank)
    return Walk(ranks, value, converged, trace)


def _line(
    method: Method, at: tuple[int, int], estimate: float, step: int, start: int, rank: int
) -> Step:
    regressor = method.regressors[at[0]]
    window = regressor.windows[at[1]]
    ends = window.lower, window.upper
    rho = max(-1.0, min(1.0, method.scale.rho(estimate, *ends)))
    files = window.lower_reference.file, window.upper_reference.file
    return Step(regressor.name, step, start, *ends, rho, estimate, rank, *files)
