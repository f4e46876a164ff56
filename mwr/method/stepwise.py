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
        rank = ranks[-1]
        for _ in range(limit if members else 0):
            estimates = []
            for index, regressor in members:
                if regressor.group[0] <= rank <= regressor.group[1]:
                    column = regressor.window_at[rank - regressor.group[0]]
                    estimates.append(method.estimate(index, rho(index, column), column))
            previous, rank = rank, method.round(sum(estimates) / len(estimates))
            if rank == previous:  # The stopping rule.
                break
        ranks.append(rank)
    return ranks[0], ranks[1], ranks[2]
