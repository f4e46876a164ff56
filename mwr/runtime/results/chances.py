"""What a call can ask for besides the rank: the chances that follow from the distribution."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from mwr.bundle.manifest import Manifest
from mwr.errors import InputError, brief
from mwr.method.arrays import Array
from mwr.method.units import Rank
from mwr.options import Options, option
from mwr.runtime.results.prediction import PredictionColumns

MAX_THRESHOLDS = 200

Thresholds = Rank | str | Sequence[Rank | str] | None
"""One or several ranks, in the user's unit or as the names of classes."""


def as_texts(thresholds: Any) -> tuple[str, ...]:
    if isinstance(thresholds, str) or not hasattr(thresholds, "__iter__"):
        return () if thresholds is None else (str(thresholds),)
    return tuple(map(str, thresholds))


@dataclass(frozen=True)
class Extras(Options):
    """What one call asks for besides the rank. The bundle must have a distribution."""

    at_least: tuple[str, ...] = option(
        (), "Add the chance that the rank is this or more. It can be repeated.", "RANK", each=str
    )
    probabilities: bool = option(False, "Add each rank's probability, and the most likely rank.")

    def __post_init__(self) -> None:
        object.__setattr__(self, "at_least", tuple(dict.fromkeys(as_texts(self.at_least))))
        super().__post_init__()
        if len(self.at_least) > MAX_THRESHOLDS:
            raise InputError(f"give {MAX_THRESHOLDS} thresholds at most, not {len(self.at_least)}")

    def __bool__(self) -> bool:
        return bool(self.at_least or self.probabilities)

    def check(self, manifest: Manifest) -> None:
        """Raise `InputError` if that bundle cannot give these."""
        if self and not manifest.distribution:
            raise InputError(
                "this bundle has no distribution over its ranks, so it gives no probabilities: "
                "mwr adapt BUNDLE LIST --out NEW makes one from labelled images"
            )
        for text in self.at_least:
            threshold_rank(text, manifest)


NO_EXTRAS = Extras()
extras_of = lru_cache(maxsize=32)(Extras)
"""Checking options costs more than the chances do, and an app asks for the same ones each time."""


def threshold_rank(text: str, manifest: Manifest) -> float:
    """The rank that a threshold stands for, in the user's unit."""
    names, (lowest, highest) = [name.casefold() for name in manifest.classes], manifest.span
    try:
        rank = names.index(text.casefold()) if text.casefold() in names else float(text)
    except ValueError:
        rank = math.nan
    if math.isnan(rank):
        wanted = f"one of the classes {', '.join(manifest.classes)}" if names else "a number"
        advice = ". Give each threshold by itself, and decimals with a point" * ("," in text)
        raise InputError(f"the threshold '{brief(text)}' is not {wanted}{advice}")
    # A model that has seen only adults would call every child one, with a chance of 1.
    if not lowest <= rank <= highest:
        raise InputError(
            f"the threshold {brief(text)} lies outside the ranks that this model knows, "
            f"{lowest} to {highest}"
        )
    return rank


class Chances:
    """Turns a bundle's distributions, a row for each image, into the fields that were asked for."""

    def __init__(self, manifest: Manifest, extras: Extras) -> None:
        extras.check(manifest)
        self.extras, self._ranks = extras, np.array(manifest.scale_ranks)
        thresholds = [threshold_rank(text, manifest) for text in extras.at_least]
        self._reached = (self._ranks[:, None] >= thresholds).astype(float)
        self._named = np.dtype([(text, float) for text in extras.at_least])

    def added_to(self, found: PredictionColumns) -> PredictionColumns:
        columns, distributions = found.as_dict(), found.distributions
        if self.extras.probabilities:
            columns["most_likely"] = self._ranks.take(distributions.argmax(axis=1))
        # No comparison accepts NaN.
        distributions = np.where(columns["unfamiliar"][:, None], np.nan, distributions)
        if self.extras.at_least:
            chances = np.minimum(distributions.dot(self._reached), 1)
            columns["at_least"] = chances.view(self._named)[:, 0]
        if self.extras.probabilities:
            columns["probabilities"] = distributions
        return PredictionColumns(columns)

    def of_one(self, probabilities: Array, withheld: bool) -> dict[str, Any]:
        """The same fields for one distribution, as a `Prediction` holds them."""
        found: dict[str, Any] = {}
        shown = probabilities * np.nan if withheld else probabilities
        if self.extras.at_least:
            chances = np.minimum(shown.dot(self._reached), 1).tolist()
            found["at_least"] = dict(zip(self.extras.at_least, chances, strict=True))
        if self.extras.probabilities:
            found["probabilities"] = shown.tolist()
            found["most_likely"] = self._ranks[probabilities.argmax()].item()
        return found
