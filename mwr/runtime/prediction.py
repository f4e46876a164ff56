"""The results: for one image or one face, or for a batch as arrays."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from mwr.method.arrays import Array
from mwr.method.walk import Step


@dataclass(slots=True)
class Prediction:
    """The result for one image, or for one face."""

    rank: int
    """The answer."""
    value: float
    """The last estimate before rounding."""
    initial_rank: int
    """The mean rank of the nearest references, where the walk starts."""
    global_rank: int
    """The rank after the global stage."""
    converged: bool
    """False where the last stage ran to its limit of steps."""
    label: str | None = None
    """The name of the rank, for a model of named classes."""
    interval: tuple[int, int] | None = None
    """The least and the greatest plausible rank, if the bundle has intervals."""
    box: tuple[int, int, int, int] | None = None
    """A face's x, y, width and height in the upright image."""
    trace: list[Step] | None = None
    """With `trace=True`: each step of the walk."""
    neighbours: list[int] | None = None
    """With a trace: the places of the nearest references in the bundle."""

    def as_dict(self) -> dict[str, Any]:
        """The fields that apply, ready for JSON."""
        return {name: value for name, value in asdict(self).items() if value is not None}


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

    def as_dict(self) -> dict[str, Array]:
        """The columns that apply."""
        return {name: column for name, column in vars(self).items() if column is not None}

    def __getitem__(self, name: str) -> Array:
        return self.as_dict()[name]

    def __len__(self) -> int:
        return len(self.rank)

    def rows(self) -> list[Prediction]:
        """A `Prediction` for each image."""
        numbers = self.rank, self.value, self.initial_rank, self.global_rank, self.converged
        absent = [None] * len(self)
        labels = absent if self.label is None else self.label.tolist()
        intervals = absent if self.interval is None else map(tuple, self.interval.tolist())
        return list(map(Prediction, *(column.tolist() for column in numbers), labels, intervals))


def concatenate(parts: Sequence[PredictionColumns]) -> PredictionColumns:
    if len(parts) == 1:
        return parts[0]
    names = parts[0].as_dict()
    return PredictionColumns(**{n: np.concatenate([part[n] for part in parts]) for n in names})
