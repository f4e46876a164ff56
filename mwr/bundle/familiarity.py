"""How like the model's own images an image is.

A model gives a confident rank to anything, also to a black frame. But such an image's features lie
off those of the references, mostly along axes on which the references hardly vary. So distances are
measured after whitening, which gives each axis the same spread. They are to the references that the
walk starts from, so that no second search is needed.
"""

import numpy as np

from mwr.method.arrays import Array, Arrays, product

UNFAMILIAR = 0.01
LEAST_VALIDATION, MOST_VALIDATION = 100, 1000
"""With fewer validation images than the least, a share of 1% would mean nothing."""

_AXES, _REFERENCES_PER_AXIS = 128, 10
# An axis with less than this share of the mean variance holds little but rounding errors.
_FLOOR = 1e-4


# By the detector's score, in rising order. Between two scores the limit runs in a straight line.
# The last marks only what lies beyond every ordinary image. An old print often comes near that.
LEAST_FAMILIARITY = {0.7: 0.8, 0.88: 0.1, 0.89: UNFAMILIAR, 0.9: 0.0005}


def is_unfamiliar(familiarity: Array, scores: Array | None = None) -> Array:
    """`scores` are the detector's. The less sure it is of a face, the more familiar that must be.

    A dog or a monkey often passes each of the two tests alone, but narrowly.
    """
    limits = list(LEAST_FAMILIARITY), list(LEAST_FAMILIARITY.values())
    unfamiliar: Array = familiarity < (UNFAMILIAR if scores is None else np.interp(scores, *limits))
    return unfamiliar


def familiarity_arrays(references: Array, count: int, validation: Array | None = None) -> Arrays:
    """What a bundle stores: the whitening, and the distances of ordinary images, in rising order.

    Those are the validation images. Without any they are references, each left out in turn.
    """
    centred = references - references.mean(axis=0)
    variances, axes = np.linalg.eigh((centred.T @ centred).astype(float) / len(centred))
    kept = slice(-min(_AXES, max(2, len(references) // _REFERENCES_PER_AXIS)), None)
    spreads = np.sqrt(variances[kept].clip(0) + _FLOOR * variances.mean() + 1e-20)
    whitening = np.ascontiguousarray(axes[:, kept] / spreads, np.float32)
    own = int(validation is None)
    images = references[:: -(-len(references) // MOST_VALIDATION)]
    images = images if validation is None else validation
    half_norms, last = np.square(centred).sum(axis=1) / 2, min(count + own, len(references)) - 1
    nearest = [
        np.argpartition(half_norms - some @ centred.T, (0, last))[:, own : last + 1].copy()
        for some in np.array_split(images - references.mean(axis=0), -(-len(images) // 50))
    ]
    distances = _distances(images @ whitening, references @ whitening, np.concatenate(nearest))
    return {"whitening": whitening, "ordinary_distances": np.sort(distances)}


def _distances(images: Array, references: Array, neighbours: Array) -> Array:
    """The mean squared distance of each image from its neighbours."""
    offsets = references.take(neighbours, axis=0)
    offsets -= images[:, None]
    distances: Array = np.add.reduce(offsets * offsets, (1, 2)) / neighbours.shape[1]
    return distances


class Familiarity:
    """The share of ordinary images that lie further from their neighbours than an image does."""

    def __init__(self, arrays: Arrays) -> None:
        self._whitening, self._ordinary = arrays["whitening"], arrays["ordinary_distances"]
        self._references = arrays["references"] @ self._whitening
        self.centre = self._references.mean(axis=0)

    def whitened(self, features: Array) -> Array:
        return product(features, self._whitening)

    def of(self, whitened: Array, neighbours: Array) -> Array:
        distances = _distances(whitened, self._references, neighbours)
        further = len(self._ordinary) - self._ordinary.searchsorted(distances, "right")
        shares: Array = further / len(self._ordinary)
        return shares
