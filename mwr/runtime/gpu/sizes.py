"""Engines have fixed batch sizes, which are far faster than one wide profile."""

from functools import cache

_STEPS = (1, 4, 16, 64, 256)
# A launch costs about as much as this many more images in a large batch.
_LAUNCH_COST = 2


def engine_sizes(max_batch: int) -> tuple[int, ...]:
    return (*(size for size in _STEPS if size < max_batch), max_batch)


@cache
def splits(sizes: tuple[int, ...]) -> list[tuple[int, ...]]:
    """For each number of images, the cheapest run of engines that holds it. Only the last pads.

    The next size up is always a candidate, so no batch costs more than that one.
    """
    best: list[tuple[int, ...]] = [()]
    for count in range(1, sizes[-1] + 1):
        options = [(size, *best[max(0, count - size)]) for size in reversed(sizes)]
        best.append(min(options, key=lambda run: sum(run) + _LAUNCH_COST * len(run)))
    return best
