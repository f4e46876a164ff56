"""Find faces with YuNet, and align each to the bundle's template by five landmarks."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mwr.data.memory import release_freed_memory
from mwr.data.preprocessing import Preprocessing
from mwr.errors import InputError
from mwr.faces.alignment import align
from mwr.faces.download import fetch_detector
from mwr.files import PathLike
from mwr.method.arrays import Array

_SCORE, _OVERLAP = 0.6, 0.3
# YuNet sees faces of about 10 to 300 pixels, so it looks twice: once for the small faces, and once
# at a small copy with a margin, for those that fill the frame. It needs 80 bytes for each pixel,
# so the first look is bounded by its area.
_FINE_PIXELS, _FINE_SIDE = 1024 * 768, 2048
_COARSE_SIDE, _COARSE_MARGIN = 224, 48
# YuNet keeps its buffers for as long as it lives. A photo larger than a 4K video's frame gets a new
# one after it, so that the next photo is not decoded and turned upright on top of them.
_LARGE_PIXELS = 4096 * 2160


@dataclass(frozen=True)
class Face:
    """One face in a photo."""

    box: tuple[int, int, int, int]
    """Its x, y, width and height, in pixels."""
    crop: Image.Image
    """The face alone, turned upright and scaled."""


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


class FaceFinder:
    """OpenCV's YuNet face detector. `detector` is its ONNX file, which by default is downloaded."""

    def __init__(self, detector: PathLike | None = None) -> None:
        self.path = path = Path(detector) if detector else fetch_detector()
        if not path.is_file():
            raise InputError(f"the detector {path} does not exist")
        self._lock = threading.Lock()
        self._model = np.fromfile(path, np.uint8)
        try:
            self._load()
            self._yunet.detect(np.zeros((32, 32, 3), np.uint8))
        except cv2.error as error:
            raise InputError(f"{path} is not a YuNet model that OpenCV can load") from error

    def _load(self) -> None:
        with self._lock, _no_warnings():
            self._yunet = cv2.FaceDetectorYN.create(
                "onnx", self._model, np.empty(0, np.uint8), (32, 32), _SCORE, _OVERLAP
            )

    def faces(self, image: Image.Image, preprocessing: Preprocessing) -> list[Face]:
        """Every face in an RGB image, the largest first, aligned as `preprocessing` says."""
        by_area = math.sqrt(_FINE_PIXELS / (image.width * image.height))
        fine = _scaled(image, min(1, by_area, _FINE_SIDE / max(image.size)), reducing_gap=1)
        coarse = _scaled(fine, _COARSE_SIDE / max(fine.size), reducing_gap=2)
        found = np.concatenate(
            [self._detect(fine, 0, image.size), self._detect(coarse, _COARSE_MARGIN, image.size)]
        )
        if image.width * image.height > _LARGE_PIXELS:
            self._load()
            release_freed_memory()
        faces = []
        for row in sorted(_distinct(found), key=lambda row: -row[2] * row[3]):
            left, top, right, bottom = np.clip([*row[:2], *row[:2] + row[2:4]], 0, image.size * 2)
            box = round(left), round(top), round(right - left), round(bottom - top)
            if box[2] and box[3]:
                points, side = row[4:14].reshape(5, 2), 2 * preprocessing.resize
                faces.append(Face(box, align(image, points, preprocessing.face_template, side)))
        return faces

    def _detect(self, small: Image.Image, margin: int, whole: tuple[int, int]) -> Array:
        """Rows of a box, five points and a score, in the pixels of an image of the size `whole`."""
        width, height = small.size
        canvas = np.zeros(
            (*(-(-(n + 2 * margin) // 32) * 32 for n in (height, width)), 3), np.uint8
        )
        canvas[margin : margin + height, margin : margin + width] = np.asarray(small)[..., ::-1]
        with self._lock:
            self._yunet.setInputSize(canvas.shape[1::-1])
            found = self._yunet.detect(canvas)[1]
        rows = np.empty((0, 15)) if found is None else found.astype(float)
        rows[:, [0, 1, *range(4, 14)]] -= margin
        rows[:, :14] *= [whole[0] / width, whole[1] / height] * 7
        return rows


def _scaled(image: Image.Image, scale: float, reducing_gap: int) -> Image.Image:
    width, height = (max(1, round(each * scale)) for each in image.size)
    return image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=reducing_gap)


def _distinct(rows: Array) -> list[Array]:
    """The surest find of each face. A box that lies mostly inside another is the same face."""
    kept: list[Array] = []
    for row in rows[np.argsort(-rows[:, 14])]:
        for other in kept:
            ends = np.minimum(row[:2] + row[2:4], other[:2] + other[2:4])
            shared = (ends - np.maximum(row[:2], other[:2])).clip(0).prod()
            if shared > 0.5 * min(row[2:4].prod(), other[2:4].prod()):
                break
        else:
            kept.append(row)
    return kept
