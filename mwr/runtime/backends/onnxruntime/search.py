"""The nearest references of one image on the CPU, without reading them all.

For one image the search is bound by memory: 6,000 references are 3 MB. But trained features vary
mostly along a few axes, and a distance along those axes is never more than the whole distance. So
a short copy of the references rules out nearly all of them, and the result is still exact.
"""

import math

import numpy as np

from mwr.method.arrays import Array
from mwr.runtime.backends.interface import not_finite

_AXES, _SAMPLE, _REFINEMENTS = 8, 1000, 3
# Where more references than this are left, all are read.
_MOST_PICKED = 200
# Far more than FP32's rounding of a squared length, so that rounding rules nothing out.
_SLACK = 1e-4


class NeighbourSearch:
    """The nearest reference r to x is the one with the least |r|^2 / 2 - x.r, its score."""

    def __init__(self, references: Array, half_norms: Array, count: int) -> None:
        self._references, self._half_norms, self._count = references, half_norms, count
        self._axes = _main_axes(references)
        # Large products use `einsum`. BLAS may start threads, which then spin beside the encoder's.
        self._short = np.einsum("af,rf->ar", self._axes, references, order="C")
        self._short_half_norms = np.square(self._short).sum(axis=0) / 2
        self._greatest = float(half_norms.max())

    def __call__(self, features: Array) -> Array:
        """The places of the nearest references, the nearest first."""
        short = self._axes.dot(features)
        bounds = self._short_half_norms - np.einsum("ar,a->r", self._short, short)
        # A score is half a squared distance, less half the squared length of the image's features.
        whole, part = float(features.dot(features)) / 2, float(short.dot(short)) / 2
        if not math.isfinite(whole):
            raise not_finite()
        likely = np.array(_least(bounds.copy(), self._count))
        reach = max(self._scores(likely, features).tolist()) + whole
        (places,) = (bounds <= reach - part + _SLACK * (whole + self._greatest)).nonzero()
        if len(places) > _MOST_PICKED:
            scores = self._half_norms - np.einsum("rf,f->r", self._references, features)
            return np.array(_least(scores, self._count))
        nearest: Array = places.take(_least(self._scores(places, features), self._count))
        return nearest

    def _scores(self, places: Array, features: Array) -> Array:
        products = self._references.take(places, axis=0).dot(features)
        scores: Array = self._half_norms.take(places) - products
        return scores


def _main_axes(references: Array) -> Array:
    """Orthonormal rows near the principal axes. Any such rows give the same neighbours."""
    sample = references[:: -(-len(references) // _SAMPLE)]
    centred = sample - sample.mean(axis=0)
    axes: Array = centred[:: -(-len(centred) // _AXES)]
    for _ in range(_REFINEMENTS):
        pulled = np.einsum("ar,rf->af", np.einsum("af,rf->ar", axes, centred), centred)
        axes = np.ascontiguousarray(np.linalg.qr(pulled.T)[0].T)
    return axes


def _least(values: Array, count: int) -> list[np.intp]:
    """The places of the least few, which it overwrites. That is quicker than a partition."""
    places = []
    for _ in range(count):
        places.append(values.argmin())
        values[places[-1]] = np.inf
    return places
