"""How the learning rate changes in a run."""

import math

_WARM_UP = 0.05


def lr_factor(schedule: str, done: float) -> float:
    if schedule == "constant":
        return 1.0
    return min(done / _WARM_UP, 1.0) * (1 + math.cos(math.pi * done)) / 2
