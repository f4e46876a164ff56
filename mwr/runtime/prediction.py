"""The results: for one image or one face, or for a batch as arrays."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from itertools import repeat
from typing import Any

import numpy as np

from mwr.method.arrays import Array
from mwr.method.units import Rank
from mwr.method.walk import Step


@dataclass(frozen=True)
class Neighbour:
    """One of the references that are nearest to an image."""

    file: str | None
    """As the label list named it. A bundle of format 1 keeps few of these names."""
    rank: Rank


@dataclass(slots=True)
class Prediction:
    """The result for one image, or for one face."""

    rank: Rank
    """The answer."""
    value: float
    """The last estimate before rounding."""
    initial_rank: Rank
    """The mean rank of the nearest references, where the walk starts."""
    global_rank: Rank
    """The rank after the global stage."""
    converged: bool
    """False where the last stage went in a circle, or ran to its limit of steps."""
    label: str | None = None
    """The name of the rank, for a model of named classes."""
    interval: tuple[Rank, Rank] | None = None
    """The least and the greatest plausible rank, if the bundle has intervals."""
    box: tuple[int, int, int, int] | None = None
    """A face's x, y, width and height in the upright image."""
    trace: list[Step] | None = None
    """With `trace=True`: each step of the walk."""
    neighbours: list[int] | None = None
    """With a trace: the places of the nearest references in the bundle."""
    familiarity: float | None = None
    """From 0 to 1: the share of ordinary images that lie further from their nearest references."""
    unfamiliar: bool | None = None
    """True where `familiarity` is below 0.01. The rank and its interval may then be far off."""
    walk_rank: Rank | None = None
    """For an adapted bundle: the rank before its correction."""
    walk_value: float | None = None
    """For an adapted bundle: the value before its correction."""
    nearest: list[Neighbour] | None = None
    """With a trace: the files and ranks of the nearest references."""
    score: float | None = None
    """For a face: how sure the detector is, from 0 to 1."""
    time: float | None = None
    """In a video: the seconds from its first frame."""
    track: int | None = None
    """For a face in a video: a number that stays with the person."""
    track_rank: Rank | None = None
    """The rank of that person from all their frames so far."""

    def as_dict(self) -> dict[str, Any]:
        """The fields that apply, ready for JSON."""
        found = {name: value for name in _FIELDS if (value := getattr(self, name)) is not None}
        for name in found.keys() & {"trace", "nearest"}:
            found[name] = [asdict(each) for each in found[name]]
        return found


_FIELDS = [field.name for field in fields(Prediction)]


@dataclass(frozen=True, eq=False)
class PredictionColumns:
    """The fields of `Prediction` as arrays, with a row for each image.

    Read one as `columns.rank` or as `columns["rank"]`.
    """

    rank: Array
    value: Array
    initial_rank: Array
    global_rank: Array
    converged: Array
    label: Array | None = None
    interval: Array | None = None
    """Of shape (N, 2)."""
    familiarity: Array | None = None
    unfamiliar: Array | None = None
    walk_rank: Array | None = None
    walk_value: Array | None = None

    def as_dict(self) -> dict[str, Array]:
        """The columns that apply."""
        return {name: column for name, column in vars(self).items() if column is not None}

    def __getitem__(self, name: str) -> Array:
        return self.as_dict()[name]

    def __len__(self) -> int:
        return len(self.rank)

    def rows(self) -> list[Prediction]:
        """A `Prediction` for each image."""
        lists: dict[str, Any] = {name: column.tolist() for name, column in self.as_dict().items()}
        if self.interval is not None:
            lists["interval"] = map(tuple, lists["interval"])
        return list(map(Prediction, *(lists.get(name, repeat(None)) for name in _FIELDS)))


def concatenate(parts: Sequence[PredictionColumns]) -> PredictionColumns:
    if len(parts) == 1:
        return parts[0]
    names = parts[0].as_dict()
    return PredictionColumns(**{n: np.concatenate([part[n] for part in parts]) for n in names})
