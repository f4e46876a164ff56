"""`Reporter` in a graph: the correction, the probabilities, the interval, the unit, familiarity."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from operator import or_
from typing import NamedTuple

import numpy as np

from mwr.bundle.familiarity import LEAST_FAMILIARITY, UNFAMILIAR
from mwr.bundle.manifest import Intervals
from mwr.export.packing.walk import Source, Walked, place_of, walked
from mwr.faces.face_graph import pose_of, tone_of
from mwr.faces.quality import faults
from mwr.graphs.values import Value
from mwr.method.arrays import Arrays
from mwr.method.distribution import SUREST, Distribution
from mwr.method.regressors import GLOBAL, Method

DISTRIBUTION = "distribution"
"""The probabilities before any are withheld."""
FEATURES = "features"
"""Those of the first encoder."""
TURNED = "turned"


class Faces(NamedTuple):
    rows: Value
    """The detector's."""
    size: Value
    """The photo's."""
    turned: Value


def results(images: Value, source: Source, faces: Faces | None = None) -> dict[str, Value]:
    """Each has a row an image."""
    manifest, walk = source.manifest, walked(images, source)
    method, units = manifest.method, manifest.units
    place, value = walk.place, walk.value
    if correction := manifest.correction:
        added = (walk.features @ np.c_[list(correction.weights)]).reshape(-1)
        value = _interpolated(correction.values, value - method.ranks[0]) + added
        value = value.clip(*method.ranks)
        place = place_of(method, value)

    def as_rank(place: Value) -> Value:
        place = place.astype(np.int32)
        return value.like(units.values)[place] if units else place + method.ranks[0]

    found = {
        "rank": as_rank(place),
        "value": _interpolated(units.values, value) if units else value,
        FEATURES: walk.features,
    }
    if distribution := source.bundle.distribution():
        up_to = _up_to(distribution, walk, value)
        ends = (up_to <= distribution.tail).count(1), (up_to < 1 - distribution.tail).count(1)
        found["interval"] = as_rank(_around(place, *ends, method))
        found["probabilities"] = _differences(up_to)
    elif manifest.intervals:
        ends = _within_half_width(manifest.intervals, method, place, value)
        found["interval"] = as_rank(_around(place, *ends, method))
    found["familiarity"] = _familiarity(walk, source.arrays)
    unfamiliar = found["familiarity"] < (
        _least_familiarity(faces.rows[:, 14]) if faces else UNFAMILIAR
    )
    if faces:
        tone = tone_of(images.astype(np.float32).transpose(0, 3, 1, 2))
        doubts = faults(pose_of(faces.rows, faces.size), tone).values()
        unused = faces.rows[:, 14] <= 0
        unfamiliar = reduce(or_, doubts, unfamiliar | unused | faces.turned)
        found[TURNED] = faces.turned
    found["unfamiliar"] = unfamiliar
    if distribution:
        found[DISTRIBUTION] = found["probabilities"]
        found["probabilities"] = unfamiliar.with_axis(1).where(np.nan, found[DISTRIBUTION])
    return found


def _interpolated(table: Sequence[float], at: Value) -> Value:
    """`np.interp`, in a table that has an entry for each whole number from 0."""
    whole = at.floor().clip(0, len(table) - 2)
    start, slope = (at.like(each)[whole] for each in (table, np.diff(table)))
    return start + slope * (at - whole).clip(0, 1)


def _up_to(distribution: Distribution, walk: Walked, value: Value) -> Value:
    """The chance of each rank or less, but for the greatest."""
    scale, (middle, half) = distribution.method.scale, distribution.method.shapes[GLOBAL]

    def position(ranks: Value) -> Value:
        return (ranks + scale.offset).op("Log") if scale.geometric else ranks

    rho = ((position(walk.table) - middle) / half).clip(-SUREST, SUREST)
    own = position(value).with_axis(1) - scale.position(distribution.method.ranks[0])
    evidence = rho.op("Atanh").op("Concat", walk.features, own, axis=1)
    log_odds: Value = evidence @ distribution.weights[:-1] + distribution.weights[-1]
    return log_odds.sorted()[0].op("Neg").op("Sigmoid")


def _differences(up_to: Value) -> Value:
    ending, starting = (
        up_to.op("Pad", up_to.whole(pads), edge)
        for pads, edge in (([0, 0, 0, 1], 1), ([0, 1, 0, 0], 0))
    )
    return (ending - starting).maximum(0)  # A fast sigmoid can fall by its last digit.


def _within_half_width(
    intervals: Intervals, method: Method, place: Value, value: Value
) -> tuple[Value, Value]:
    """`Intervals.around`, in steps from the least rank."""
    half, at = value.like(intervals.half_widths)[place], value - method.ranks[0]
    return ((at - half) / method.rank_step).op("Ceil"), ((at + half) / method.rank_step).floor()


def _around(place: Value, low: Value, high: Value, method: Method) -> Value:
    """The places of two ends that are counted in steps. They hold `place`."""
    own, step = place.astype(np.float32), method.rank_step
    low, high = (low * step).minimum(own).with_axis(1), (high * step).maximum(own).with_axis(1)
    return low.op("Concat", high, axis=1).clip(0, method.ranks[1] - method.ranks[0])


def _familiarity(walk: Walked, arrays: Arrays) -> Value:
    """`Familiarity.of`."""
    whitening, ordinary = arrays["whitening"], arrays["ordinary_distances"]
    nearest = walk.features.like(arrays["references"] @ whitening)[walk.neighbours]
    offsets = nearest - (walk.features @ whitening).with_axis(1)
    distances = (offsets * offsets).sum(1, 2) / walk.neighbours.shape[1].astype(np.float32)
    return (distances.with_axis(1) < ordinary).count(1) / len(ordinary)


def _least_familiarity(score: Value) -> Value:
    """The limit of `is_unfamiliar`: a ramp between each two of its points."""
    limit = score.like(LEAST_FAMILIARITY[max(LEAST_FAMILIARITY)])
    for (unsure, more), (sure, less) in pairwise(LEAST_FAMILIARITY.items()):
        limit += ((sure - score) / (sure - unsure)).clip(0, 1) * (more - less)
    return limit
