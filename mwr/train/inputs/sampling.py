"""Which images an epoch shows, and in which order."""

import logging
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mwr.data.lists.samples import Sample
from mwr.method.task import Task

log = logging.getLogger(__name__)

# Balancing counts no rank as rarer than the average one by more than this factor.
_RAREST = 3
# A rank is rare with no more images than a handful, within one part in so many of the scale.
_HANDFUL, _NEAR, _MOST_NAMED = 9, 20, 10


def epoch_order(
    samples: Sequence[Sample],
    balance: float,
    list_weights: Sequence[float] | None,
    rng: np.random.Generator,
) -> NDArray[np.intp]:
    """Shuffled indices for one epoch, in which each image comes once unless that is changed.

    Toward a balance of 1, images of rare ranks repeat and those of common ranks sit out, until
    every rank has an equal share. `list_weights` set each list's share of the epoch in that way.
    """
    order = rng.permutation(len(samples))
    if not balance and not list_weights:
        return order
    ranks, sources = np.array([(each.rank, each.source) for each in samples])[order].T
    weights = np.empty(len(order))
    for source in np.unique(sources):
        own = sources == source
        _, which, counts = np.unique(ranks[own], return_inverse=True, return_counts=True)
        # A rank with a handful of images would otherwise have them learnt by heart.
        evened = counts[which].clip(own.sum() / len(counts) / _RAREST) ** -balance
        weights[own] = evened / evened.sum() * (list_weights[source] if list_weights else own.sum())
    # Evenly spaced draws repeat no image more often than its weight asks.
    draws = (np.arange(len(order)) + rng.random()) / len(order)
    return rng.permutation(order[np.searchsorted(weights.cumsum() / weights.sum(), draws)])


def warn_of_rare_ranks(samples: Sequence[Sample], task: Task) -> None:
    """On a long scale a rank is learnt from those around it too, so they count with it."""
    ranks = np.sort([each.rank for each in samples])
    present = np.unique(ranks)
    reach = np.ptp(present) // _NEAR
    counts = ranks.searchsorted(present + reach, "right") - ranks.searchsorted(present - reach)
    rare = present[counts <= _HANDFUL].tolist()
    named = [task.classes[each] if task.classes else task.units.rank(each) for each in rare]
    if rare:
        log.warning(
            "There are at most %d training images at or near %s. The model will seldom give "
            "%s, and its scores there say little: add images, or merge ranks",
            counts[counts <= _HANDFUL].max(),
            ", ".join(map(str, named[:_MOST_NAMED])) + " and more" * (len(rare) > _MOST_NAMED),
            "those ranks" if len(rare) > 1 else "that rank",
        )
