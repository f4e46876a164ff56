"""The results: for one image or one face, or for a batch as arrays."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any

import numpy as np

from mwr.method.arrays import Array
from mwr.method.units import Rank
from mwr.method.walk import Step


@dataclass(frozen=True)
class Neighbour:
    """One of the references that are nearest to an image."""

    file: str | None
    """A digest of its bytes, or its name if the bundle keeps names. None if it is not known."""
    rank: Rank


def _in_csv(*columns: str) -> Any:
    """A field that CSV spreads over those columns. With none, not every CSV file has it."""
    return field(default=None, metadata={"csv": columns})


@dataclass(slots=True, kw_only=True)
class Prediction:
    """The result for one image, or for one face."""

    # JSON, CSV, Arrow and the server's schema follow from these fields. CSV has them in this
    # order, so a new one goes last.
    rank: Rank
    """The answer."""
    label: str | None = None
    """The name of the rank, for a model of named classes."""
    value: float
    """The answer before it was rounded to a rank."""
    interval: tuple[Rank, Rank] | None = _in_csv("low", "high")
    """The least and the greatest plausible rank, if the bundle has intervals."""
    box: tuple[int, int, int, int] | None = _in_csv("x", "y", "width", "height")
    """A face's x, y, width and height in the upright image."""
    initial_rank: Rank
    """The mean rank of the nearest references, where the walk starts."""
    global_rank: Rank
    """The rank after the global stage."""
    converged: bool
    """False where the last stage went in a circle, or ran to its limit of steps."""
    trace: list[Step] | None = _in_csv()
    """With `trace=True`: each step of the walk."""
    neighbours: list[int] | None = _in_csv()
    """With a trace: the places of the nearest references in the bundle."""
    nearest: list[Neighbour] | None = _in_csv()
    """With a trace: the files and ranks of the nearest references."""
    familiarity: float | None = None
    """From 0 to 1: the share of ordinary images that lie further from their nearest references."""
    unfamiliar: bool | None = None
    """True where the picture cannot give a sure answer. `doubt` says why. The rank and its interval
    may then be far off, and the chances and probabilities are NaN.
    """
    walk_rank: Rank | None = None
    """For an adapted bundle: the rank before its correction."""
    walk_value: float | None = None
    """For an adapted bundle: the value before its correction."""
    score: float | None = None
    """For a face: how sure the detector is, from 0 to 1."""
    time: float | None = None
    """In a video: the seconds from its first frame."""
    track: int | None = None
    """For a face in a video: a number that stays with the person. None for what has shown no face
    yet, such as the back of a head.
    """
    track_rank: Rank | None = None
    """The rank of that person from all their frames so far, weighted by their quality."""
    at_least: dict[str, float] | None = _in_csv()
    """With `at_least`: the chance of each threshold or more, by the threshold as it was given."""
    probabilities: list[float] | None = _in_csv()
    """With `probabilities=True`: one for each of the `Predictor`'s `ranks`, in rising order."""
    most_likely: Rank | None = _in_csv()
    """The rank with the greatest of those. It can differ from `rank`."""
    track_at_least: dict[str, float] | None = _in_csv()
    """For a face in a video: the mean of `at_least` over its track so far."""
    track_probabilities: list[float] | None = _in_csv()
    """The mean of `probabilities`, likewise."""
    track_most_likely: Rank | None = _in_csv()
    """The rank with the greatest of those means."""
    doubt: str | None = _in_csv()
    """Why it is `unfamiliar`: `small`, `cut`, `dark`, `bright`, `turned`, `blurred` or `faded` for
    a face that was found, or `unusual` for any picture unlike those that the model knows.
    """
    faces: int | None = None
    """For a face: how many its picture has."""

    def as_dict(self) -> dict[str, Any]:
        """The fields that apply, ready for JSON. A chance that is withheld is None."""
        found = {name: value for name in FIELDS if (value := getattr(self, name)) is not None}
        for name in found.keys() & {"trace", "nearest"}:
            found[name] = [asdict(each) for each in found[name]]
        return withheld_as_none(found) if self.unfamiliar or self.track_rank is not None else found


def withheld_as_none(fields: dict[str, Any]) -> dict[str, Any]:
    for name in fields.keys() & {"at_least", "track_at_least"}:
        fields[name] = {key: None if math.isnan(e) else e for key, e in fields[name].items()}
    for name in fields.keys() & {"probabilities", "track_probabilities"}:
        fields[name] = [None if math.isnan(each) else each for each in fields[name]]
    return fields


FIELDS = {each.name: each for each in fields(Prediction)}
_TUPLES = {name for name, each in FIELDS.items() if each.metadata.get("csv")}


class PredictionColumns:
    """The fields of `Prediction` as arrays, with a row for each image.

    Read one as `columns.rank` or as `columns["rank"]`. `interval` has the shape (N, 2), and
    `columns.at_least["18"]` has the chances of one threshold.
    """

    def __init__(
        self, columns: dict[str, Array], distributions: Any = None, whitened: Any = None
    ) -> None:
        self._columns, self.distributions, self.whitened = columns, distributions, whitened

    def as_dict(self) -> dict[str, Array]:
        """The columns that apply."""
        return dict(self._columns)

    def __getattr__(self, name: str) -> Any:
        if name not in FIELDS:
            raise AttributeError(f"a prediction has no field '{name}'")
        return self._columns.get(name)

    def __getitem__(self, name: str) -> Array:
        return self._columns[name]

    def __len__(self) -> int:
        return len(self["rank"])

    def part(self, rows: slice) -> "PredictionColumns":
        if rows == slice(0, len(self)):
            return self
        some = None if self.distributions is None else self.distributions[rows]
        return PredictionColumns({k: each[rows] for k, each in self._columns.items()}, some)

    def rows(self) -> list[Prediction]:
        """A `Prediction` for each image."""
        lists = map(_plain_values, self._columns, self._columns.values())
        rows = zip(*lists, strict=True)
        return [Prediction(**dict(zip(self._columns, row, strict=True))) for row in rows]


def _plain_values(name: str, column: Array) -> Iterable[Any]:
    """A column's values as a `Prediction` holds them."""
    values: list[Any] = column.tolist()
    if keys := column.dtype.names:
        return [dict(zip(keys, row, strict=True)) for row in values]
    return map(tuple, values) if name in _TUPLES else values


def concatenate(parts: Sequence[PredictionColumns]) -> PredictionColumns:
    if len(parts) == 1:
        return parts[0]
    names = parts[0].as_dict()
    return PredictionColumns({n: np.concatenate([part[n] for part in parts]) for n in names})
