"""What a search asks of a device: to look at a part of a picture, and to cut a face out of it."""

import math
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, Protocol

import numpy as np

from mwr.data.images.loading import Pixels
from mwr.data.images.pictures import Photo, Picture, Region, Size
from mwr.data.images.preprocessing import Preprocessing
from mwr.method.arrays import Array

OVERLAP = 0.3
"""Of two boxes from one look that share more of their union, only the surer is kept."""
SAME_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class Detection:
    """A face that the detector has found, before it is cut out."""

    points: Array
    """As x + iy: the box's least and greatest corner, the eyes, the nose and the mouth corners."""
    score: float
    turn: int
    """The quarter turns to the left that put the face upright."""

    @property
    def centre(self) -> complex:
        return complex(self.points[0] + self.points[1]) / 2

    @property
    def size(self) -> tuple[float, float]:
        diagonal = complex(self.points[1] - self.points[0])
        return diagonal.real, diagonal.imag

    @property
    def landmarks(self) -> Array:
        """A pixel is named by its top left corner, which is another one in a turned picture."""
        points: Array = self.points[2:] + (0.5 + 0.5j) * (1j**self.turn - 1)
        return points

    def is_same(self, other: "Detection") -> bool:
        """A box that lies mostly inside another is the same face."""
        (a, b), (c, d) = self.points[:2].tolist(), other.points[:2].tolist()
        width = min(b.real, d.real) - max(a.real, c.real)
        height = min(b.imag, d.imag) - max(a.imag, c.imag)
        smaller = min(math.prod(self.size), math.prod(other.size))
        return bool(width > 0 and width * height > SAME_SHARE * smaller)


def distinct(found: Iterable[Detection]) -> list[Detection]:
    """The surest find of each face, the surest first."""
    kept: list[Detection] = []
    for each in sorted(found, key=lambda each: -each.score):
        if not any(map(each.is_same, kept)):
            kept.append(each)
    return kept


def others(some: list[Detection], known: list[Detection]) -> list[Detection]:
    return [each for each in some if not any(map(each.is_same, known))]


@dataclass(eq=False)
class View:
    """A region of a picture, scaled to `size`, at `corner` in a black frame."""

    picture: Picture
    region: Region
    size: Size
    frame: Size
    corner: Size = 0, 0
    finer: "View | None" = None
    """The same region at a larger size, from which a CPU makes this one sooner."""
    _pixels: Pixels | None = field(default=None, init=False)

    def pixels(self) -> Pixels:
        """Without the frame."""
        if self._pixels is None and self.finer:
            self._pixels = Photo(self.finer.pixels()).part((0, 0, *self.finer.size), self.size)
        elif self._pixels is None:
            self._pixels = self.picture.part(self.region, self.size)
        return self._pixels


@dataclass(frozen=True)
class Look:
    view: View
    turn: int
    """The quarter turns to the left that its frame gets."""
    least_score: float

    @property
    def size(self) -> Size:
        return self.view.frame[::-1] if self.turn % 2 else self.view.frame

    def detections(self, rows: Array) -> list[Detection]:
        """The detector's rows, in the picture's own pixels."""
        view, (left, top, right, bottom) = self.view, self.view.region
        points = rows[:, :14].astype(float).view(complex) - complex(*self.size) / 2
        points = points * 1j**self.turn + (complex(*view.frame) / 2 - complex(*view.corner))
        if self.turn:
            points[:, :2] = np.sort(points[:, :2].real) + 1j * np.sort(points[:, :2].imag)
        points.real = points.real * ((right - left) / view.size[0]) + left
        points.imag = points.imag * ((bottom - top) / view.size[1]) + top
        return list(map(Detection, points, rows[:, 14].tolist(), repeat(self.turn)))


@dataclass(frozen=True)
class Cut:
    picture: Picture
    preprocessing: Preprocessing
    landmarks: Array | None = None
    """Without them, the whole picture is resized."""


class Detector(Protocol):
    """Any number of threads can use one at once."""

    def hold(self, pictures: Sequence[Picture]) -> AbstractContextManager[Sequence[Picture]]:
        """The same pictures, for looks and cuts in the block. A thread holds one set at a time."""

    def look(self, looks: Sequence[Look]) -> list[list[Detection]]:
        """The faces in each, the surest first."""

    def cut(self, cuts: Sequence[Cut]) -> list[Any]:
        """The encoder's input for each, as an array or as a frame on the device."""

    def release_memory(self) -> None:
        """Give back what a large photo took."""
