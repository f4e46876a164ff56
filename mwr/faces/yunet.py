"""OpenCV's YuNet face detector, and what it finds."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from mwr.data.images import Pixels
from mwr.errors import InputError
from mwr.method.arrays import Array

_OVERLAP = 0.3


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

    def moved(self, scale: tuple[float, float], shift: complex = 0j) -> "Detection":
        points = self.points.real * scale[0] + 1j * self.points.imag * scale[1] + shift
        return replace(self, points=points)

    def is_same(self, other: "Detection") -> bool:
        """A box that lies mostly inside another is the same face."""
        corners = np.array([self.points[:2], other.points[:2]])
        width, height = (
            max(0, c[:, 1].min() - c[:, 0].max()) for c in (corners.real, corners.imag)
        )
        return bool(width * height > 0.5 * min(np.prod(self.size), np.prod(other.size)))


def distinct(found: Iterable[Detection]) -> list[Detection]:
    """The surest find of each face, the surest first."""
    kept: list[Detection] = []
    for each in sorted(found, key=lambda each: -each.score):
        near = (o for o in kept if abs(o.centre - each.centre) < max(*o.size, *each.size))
        if not any(map(each.is_same, near)):
            kept.append(each)
    return kept


@contextmanager
def _no_warnings() -> Iterator[None]:
    """OpenCV 5 warns of an argument that its own YuNet passes. 4 does not, and lacks this API."""
    if cv2.getVersionMajor() < 5:
        yield
        return
    logs = cv2.utils.logging
    before = logs.setLogLevel(logs.LOG_LEVEL_ERROR)
    try:
        yield
    finally:
        logs.setLogLevel(before)


def _loadable(model: bytes) -> bytes:
    """OpenCV 4 refuses a graph whose input has named sizes, and runs one with fixed sizes at any.

    So each name, which is field 2 of an ONNX dimension, becomes a number, field 1. The number is
    padded to the name's length, so nothing else in the file moves, and no ONNX library is needed.
    """
    if cv2.getVersionMajor() < 5:
        for name, size in ((b"batch", 1), (b"height", 64), (b"width", 64)):
            number = bytes([0x08, 0x80 | size, *[0x80] * (len(name) - 1), 0])
            model = model.replace(bytes([0x12, len(name)]) + name, number)
    return model


class YuNet:
    """It keeps buffers for its largest input, and plans again whenever the input's size changes."""

    def __init__(self, path: Path, min_score: float) -> None:
        self._lock, model = threading.Lock(), np.frombuffer(_loadable(path.read_bytes()), np.uint8)
        try:
            with _no_warnings():
                self._net = cv2.FaceDetectorYN.create(
                    "onnx", model, np.empty(0, np.uint8), (32, 32), min_score, _OVERLAP
                )
            self._net.detect(np.zeros((32, 32, 3), np.uint8))
        except cv2.error as error:
            raise InputError(f"{path} is not a YuNet model that OpenCV can load") from error

    def detect(self, pixels: Pixels, turn: int = 0, margin: int = 0) -> list[Detection]:
        """Look at RGB pixels turned so, within a black margin. Points are in their own frame."""
        turned = np.rot90(pixels, turn)
        height, width = turned.shape[:2]
        # Sides are multiples of 32. At 32 itself OpenCV 4 returns nonsense.
        sides = (max(64, -(-(n + 2 * margin) // 32) * 32) for n in (height, width))
        canvas = np.zeros((*sides, 3), np.uint8)
        canvas[margin : margin + height, margin : margin + width] = cv2.cvtColor(
            turned, cv2.COLOR_RGB2BGR
        )
        with self._lock:
            self._net.setInputSize(canvas.shape[1::-1])
            rows = self._net.detect(canvas)[1]
        middle, own_middle = complex(width, height) / 2, complex(*pixels.shape[1::-1]) / 2
        found = []
        for row in () if rows is None else rows.astype(float):
            points = row[0:14:2] + 1j * row[1:14:2]
            points[1] += points[0]
            points = (points - margin * (1 + 1j) - middle) * 1j**turn + own_middle
            points[:2] = np.sort(points[:2].real) + 1j * np.sort(points[:2].imag)
            found.append(Detection(points, float(row[14]), turn))
        return found
