"""How the learning rate changes in a run."""

import math

_WARM_UP = 0.05
# Adam's first steps move every weight by the whole rate, which costs a trained model its accuracy.
FINE_TUNING_WARM_UP_STEPS = 100


def lr_factor(schedule: str, done: float, least_warm_up: float = 0) -> float:
    """`done` and `least_warm_up` are shares of the run."""
    if schedule == "constant":
        return 1.0
    return min(done / max(_WARM_UP, least_warm_up), 1.0) * (1 + math.cos(math.pi * done)) / 2
