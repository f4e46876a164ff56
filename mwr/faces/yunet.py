"""The YuNet face detector, and what it finds."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import repeat
from pathlib import Path

import cv2
import numpy as np

from mwr.data.images import Pixels
from mwr.errors import InputError, MissingExtraError, brief, first_line, require
from mwr.faces.options import DETECTOR_GRAPH, YUNET
from mwr.method.arrays import Array
from mwr.onnx_runtime import cpu_session, import_onnxruntime

SAME_SHARE = 0.5
_TURNS = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}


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

    def moved(self, scale: tuple[float, float], shift: complex = 0j) -> "Detection":
        points = self.points.real * scale[0] + 1j * self.points.imag * scale[1] + shift
        return replace(self, points=points)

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


class YuNet:
    """Any number of threads can use it at once. Each call runs on its caller's thread."""

    def __init__(self, path: Path) -> None:
        if not os.path.isfile(path):
            raise InputError(f"the detector {brief(str(path))} does not exist")
        self._freeing = import_onnxruntime().RunOptions()
        self._freeing.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        try:
            self._session = cpu_session(_graph_of(path), threads=1, changing_shapes=True)
            self.release_memory()
        except MissingExtraError:
            raise
        except Exception as error:
            raise InputError(f"{path} is not a YuNet model: {first_line(error)}") from error

    def release_memory(self) -> None:
        """The session keeps what its largest input took. Taking that anew would double its time."""
        nothing = {"picture": np.zeros((1, 1, 3), np.uint8), "least_score": np.ones((), np.float32)}
        self._session.run(None, nothing, self._freeing)

    def detect(
        self, pixels: Pixels, least_score: float, turn: int = 0, margin: int = 0
    ) -> list[Detection]:
        """Look at RGB pixels turned so, within a black margin. Points are in their own frame."""
        turned: Array = cv2.rotate(pixels, _TURNS[turn]) if turn else pixels
        middle = complex(*turned.shape[1::-1]) / 2 + margin * (1 + 1j)
        if margin:
            turned = cv2.copyMakeBorder(turned, margin, margin, margin, margin, cv2.BORDER_CONSTANT)
        inputs = {"picture": turned, "least_score": np.array(least_score, np.float32)}
        (rows,) = self._session.run(None, inputs)
        points = rows[:, :14].astype(float).view(complex)
        points = (points - middle) * 1j**turn + complex(*pixels.shape[1::-1]) / 2
        if turn:
            points[:, :2] = np.sort(points[:, :2].real) + 1j * np.sort(points[:, :2].imag)
        return list(map(Detection, points, rows[:, 14].tolist(), repeat(turn)))


def _graph_of(path: Path) -> Path | bytes:
    if path == YUNET:
        return DETECTOR_GRAPH
    require("onnx", "cpu")
    from mwr.faces.detector_graph import detector_graph

    return bytes(detector_graph(path).SerializeToString())
