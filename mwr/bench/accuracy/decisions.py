"""How well the chance of a threshold or more supports a yes or a no.

An image is accepted if its chance is at least a cut-off. Rates are in per cent, chances from 0 to
1, and every interval is one of 95%.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mwr.method.arrays import Array

CUT_OFFS = (0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99)
_HANDED_OVER = (0, 5, 10, 20, 30, 50)
_BINS, _DRAWS, _Z = 10, 2000, 1.959964

LIMITS = {"false_accept": ("limit", "below"), "false_reject": ("reject_limit", "above")}
"""For each error: its limit's key in the scores, and the side of the threshold that it hits."""

Scores = dict[str, Any]


def wilson(count: Any, total: int) -> tuple[Any, Any]:
    """The interval of a share, which also holds for counts near 0."""
    middle = count + _Z**2 / 2
    half = _Z * np.sqrt(count * (total - count) / total + _Z**2 / 4)
    low, high = ((middle + sign * half) / (total + _Z**2) for sign in (-1, 1))
    return low * (count > 0), np.where(count < total, high, 1)


def rate(name: str, marks: Array) -> Scores:
    """The share that is true, and its interval. Of no images at all, both are None."""
    if not len(marks):
        return {name: None, f"{name}_interval": None}
    ends = wilson(int(marks.sum()), len(marks))
    return {name: 100 * float(marks.mean()), f"{name}_interval": [100 * float(e) for e in ends]}


def estimate(name: str, *parts: Array, span: tuple[float, float] = (0, 1)) -> Scores:
    """A mean and its normal interval. `parts` are independent, and all have that mean."""
    if not all(map(len, parts)):
        return {name: None, f"{name}_interval": None}
    mean = float(parts[0].mean())
    if min(map(len, parts)) < 2:
        return {name: mean, f"{name}_interval": list(span)}
    half = _Z * math.sqrt(sum(each.var(ddof=1) / len(each) for each in parts))
    return {name: mean, f"{name}_interval": [max(span[0], mean - half), min(span[1], mean + half)]}


def _share_below(values: Array, others: Array) -> Array:
    """For each value, the share of the others that are less. A tie counts half."""
    ordered = np.sort(others)
    places = ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")
    shares: Array = places / max(1, 2 * len(others))
    return shares


@dataclass(frozen=True)
class Limit:
    """On the share of one of the two errors."""

    error: str
    share: float
    cut_offs: dict[str, float | None]
    """That at which the `observed` share keeps it, and that at which its whole interval does.

    The first is fitted to these images, and others will pass the limit about half the time.
    """


@dataclass(frozen=True)
class Decision:
    """One threshold, on some images."""

    chances: Array
    reached: Array
    """Whether each image's true rank is the threshold or more."""
    ranked: Array
    """Whether its predicted rank is."""

    def scores(self, limits: Sequence[Limit] = ()) -> Scores:
        """A group is given the limits of the whole list."""
        found: Scores = {"above": int(self.reached.sum()), "below": int((~self.reached).sum())}
        found |= estimate("auc", *self.placements) | estimate("brier", self.squared_errors)
        found |= self._calibration()
        found["by_rank"] = self._rates(self.ranked)
        found["cut_offs"] = [self.at(cut_off) for cut_off in CUT_OFFS]
        for each in limits:
            key, side = LIMITS[each.error]
            found[key] = {
                f"max_{each.error}": 100 * each.share,
                **{name: None if at is None else self.at(at) for name, at in each.cut_offs.items()},
                f"{side}_needed": math.ceil(_Z**2 * (1 - each.share) / each.share),
            }
        return found | {"handed_over": [self.handing_over(share) for share in _HANDED_OVER]}

    @cached_property
    def placements(self) -> tuple[Array, Array]:
        """Each image's own AUC, on either side. Their spread gives DeLong's interval."""
        above, below = self.chances[self.reached], self.chances[~self.reached]
        return _share_below(above, below), 1 - _share_below(below, above)

    @property
    def squared_errors(self) -> Array:
        errors: Array = np.square(self.chances - self.reached)
        return errors

    def at(self, cut_off: float) -> Scores:
        return {"cut_off": cut_off} | self._rates(self.chances >= cut_off)

    def limit(self, error: str, share: float) -> Limit:
        """The cut-offs that cost the least of the other error."""
        accepts = error == "false_accept"
        worst = np.sort(self.chances[self.reached != accepts])[:: -1 if accepts else 1]
        counts, cut_offs = np.arange(len(worst)), dict[str, float | None]()
        beside, total = self._just_above if accepts else self._just_below, max(1, len(worst))
        for name, shares in (("observed", counts / total), ("assured", wilson(counts, total)[1])):
            allowed = int((shares <= share).sum())
            cut_offs[name] = beside(worst[allowed - 1]) if allowed else None
        return Limit(error, share, cut_offs)

    def handing_over(self, percent: float) -> Scores:
        """A person gets that share, those nearest a chance of 0.5. The rest are decided at 0.5."""
        count = int(percent * len(self.chances) / 100)
        kept = self._least_sure_first[count:]
        margin = float(abs(self.chances[kept[0]] - 0.5)) if count else 0.0
        wrong = (self.chances[kept] >= 0.5) != self.reached[kept]
        return {"share": percent, "between": [0.5 - margin, 0.5 + margin]} | rate("wrong", wrong)

    @cached_property
    def _least_sure_first(self) -> Array:
        return np.argsort(np.abs(self.chances - 0.5), kind="stable")

    def _rates(self, accepted: Array) -> Scores:
        below, above = accepted[~self.reached], accepted[self.reached]
        return rate("false_accept", below) | rate("false_reject", ~above)

    def _just_above(self, chance: float) -> float | None:
        """A short decimal that rejects that chance, and accepts every greater one."""
        following = self.chances[self.chances > chance].min(initial=1)
        steps = (10**digits for digits in range(3, 16))
        rounded = ((math.floor(chance * step) + 1) / step for step in steps)
        return next((each for each in rounded if chance < each <= following), None)

    def _just_below(self, chance: float) -> float | None:
        """A short decimal that accepts that chance, and rejects every smaller one."""
        before = self.chances[self.chances < chance].max(initial=-1)
        rounded = (math.floor(chance * 10**digits) / 10**digits for digits in range(3, 16))
        return next((each for each in rounded if before < each <= chance), float(chance))

    def _calibration(self) -> Scores:
        """The mean gap between chance and outcome, in bins of equal width."""
        if not len(self.chances):
            return estimate("calibration_error", self.chances) | {"reliability": []}
        places = np.minimum((self.chances * _BINS).astype(int), _BINS - 1)
        bins = [places == place for place in np.unique(places)]
        gaps = [self.chances[own] - self.reached[own] for own in bins]
        error = float(sum(abs(each.sum()) for each in gaps) / len(places))
        # Noise moves it by no more than it moves all the bins together. A bootstrap would be
        # biased upward, and would never reach 0 for chances that are right.
        noise = [each.std() * math.sqrt(len(each)) / len(places) for each in gaps]
        draws = np.abs(np.random.default_rng(0).standard_normal((_DRAWS, len(bins))))
        half = float(np.percentile(draws @ noise, 95))
        return {
            "calibration_error": error,
            "calibration_error_interval": [max(0.0, error - half), min(1.0, error + half)],
            "reliability": [
                {"count": int(own.sum()), "chance": float(self.chances[own].mean())}
                | rate("above", self.reached[own])
                for own in bins
            ],
        }
