"""The paper's loop as it is written, one head call a step. The table walk is held to it."""

from collections.abc import Callable

from mwr.method.walk import Method


def step_by_step(
    method: Method, start: float, rho: Callable[[int, int], float]
) -> tuple[int, int, int]:
    """The initial, global and final rank. `rho` takes a regressor and one of its windows."""
    ranks = [method.round(start)]
    everyone = list(enumerate(method.regressors))
    for members, limit in ((everyone[:1], method.global_steps), (everyone[1:], method.local_steps)):
        rank, starts, values = ranks[-1], [], []
        for _ in range(limit if members else 0):
            estimates = []
            for index, regressor in members:
                if regressor.group[0] <= rank <= regressor.group[1]:
                    column = regressor.window_at[rank - regressor.group[0]]
                    estimates.append(method.estimate(index, rho(index, column), column))
            starts.append(rank)
            values.append(sum(estimates) / len(estimates))
            rank = method.round(values[-1])
            if rank in (starts if method.average_circles else starts[-1:]):  # The stopping rule.
                circle = values[starts.index(rank) :]
                rank = method.round(sum(circle) / len(circle))
                break
        ranks.append(rank)
    return ranks[0], ranks[1], ranks[2]
