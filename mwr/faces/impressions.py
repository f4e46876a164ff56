"""What the model makes of a face, and how far two such impressions are from being of one person.

The model's features and its distribution are there anyway. They are too coarse to recognise anyone,
but they tell apart those for whom it matters: people whose ranks differ.
"""

from dataclasses import dataclass

import numpy as np

from mwr.faces.quality import UNUSUAL
from mwr.method.arrays import Array

# A dog can pass for a face in one frame of many, so this share of the clear views must be usual.
_LEAST_USUAL = 0.2
# A frame that has less than the first chance of some rank or more never carries a track's chance
# above the second.
_UNLIKELY, _LIKELY = 0.1, 0.5


@dataclass(frozen=True, eq=False)
class Impression:
    features: Array
    """Centred and whitened, and of length 1 for a single view."""
    probabilities: Array
    place: float
    """Its value, as the method counts ranks."""
    weight: float = 1.0
    """The quality of its picture, or the sum over its views."""
    doubt: str | None = None

    def unlikeness(self, other: "Impression") -> float:
        """By the features alone: near 0 for two frames in a row, and near 1 for strangers."""
        lengths = float(self.features @ self.features) * float(other.features @ other.features)
        return float(1 - float(self.features @ other.features) / (lengths**0.5 + 1e-12))

    def difference(self, other: "Impression") -> float:
        """With the share of the distributions that does not overlap: near 2 for adult and child."""
        overlap = float(np.minimum(self.probabilities, other.probabilities).sum())
        return self.unlikeness(other) + 1 - overlap

    def joined(self, other: "Impression") -> "Impression":
        """Their weighted mean. Views share their errors, so more of them make it no narrower."""
        share = other.weight / (self.weight + other.weight)
        return Impression(
            self.features + share * (other.features - self.features),
            self.probabilities + share * (other.probabilities - self.probabilities),
            self.place + share * (other.place - self.place),
            self.weight + other.weight,
            other.doubt,
        )


class Impressions:
    """Those of one person. The flagged ones count only while there are no others."""

    def __init__(self) -> None:
        self._means: dict[bool, Impression] = {}
        self._clear = self._unusual = 0

    def __bool__(self) -> bool:
        return bool(self._means)

    def add(self, new: Impression) -> None:
        known = self._means.get(flagged := bool(new.doubt))
        self._means[flagged] = known.joined(new) if known else new
        self._clear += not flagged
        self._unusual += new.doubt == UNUSUAL

    @property
    def mean(self) -> Impression:
        """It has a `doubt` if it can give no sure answer."""
        usable = self._clear and self._clear >= _LEAST_USUAL * (self._clear + self._unusual)
        return self._means[not usable]

    def difference(self, other: Impression) -> float:
        """From the clear views or from the flagged ones, whichever are nearer."""
        return min(map(other.difference, self._means.values()))


def carried(track: Impression, own: Impression) -> Array:
    """The track's probabilities, but with the frame's own chance wherever that contradicts them."""
    theirs, ours = (np.cumsum(each.probabilities[::-1])[::-1] for each in (track, own))
    if not (against := (ours < _UNLIKELY) & (theirs > _LIKELY)).any():
        return track.probabilities
    or_more = np.minimum.accumulate(np.where(against, ours, theirs))
    probabilities: Array = -np.diff(or_more, append=0)
    return probabilities
