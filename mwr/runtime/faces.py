"""Find faces with YuNet, and align each to the bundle's template by five landmarks."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mwr.arrays import Array
from mwr.errors import InputError, first_line
from mwr.files import PathLike, checksum
from mwr.preprocessing import Preprocessing
from mwr.runtime.machine import release_freed_memory

REPOSITORY, FILE = "opencv/face_detection_yunet", "face_detection_yunet_2023mar.onnx"
SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"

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
    box: tuple[int, int, int, int]
    crop: Image.Image


def fetch_detector() -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    advice = f"get {FILE} from huggingface.co/{REPOSITORY} and pass it with --detector FILE"
    cached = try_to_load_from_cache(REPOSITORY, FILE)
    try:
        path = Path(cached if isinstance(cached, str) else hf_hub_download(REPOSITORY, FILE))
    except Exception as error:
        raise InputError(
            f"the face detector could not be downloaded ({first_line(error)}): {advice}"
        ) from error
    if checksum(path) != SHA256:
        raise InputError(f"the face detector at {path} has the wrong checksum: {advice}")
    return path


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
        """The largest first."""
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


def align(
    image: Image.Image, points: Array, template: Sequence[Sequence[float]], side: int
) -> Image.Image:
    """Turn, scale and shift the image so that the points fall as near the template as they can."""
    # As complex numbers, that transform is a line: source = factor * target + shift.
    source, target = points @ [1, 1j], np.array(template) @ [side, side * 1j]
    factor, shift = np.polyfit(target, source, 1)
    corners = factor * side * np.array([0, 1, 1j, 1 + 1j]) + shift
    # A warp does not antialias, so a large face is first reduced by a whole factor.
    step = max(1, int(abs(factor)))
    ends = np.array([corners.real, corners.imag])
    left, top = np.clip(ends.min(1) - 2 * step, 0, np.array(image.size) - 1).astype(int)
    right, bottom = np.clip(ends.max(1) + 2 * step, (left + 1, top + 1), image.size).astype(int)
    region = image.reduce(step, (left, top, right, bottom))
    factor, shift = factor / step, (shift - complex(left, top) - (step - 1) * (0.5 + 0.5j)) / step
    matrix = np.array(
        [[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]]
    )
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    pixels = cv2.warpAffine(
        np.asarray(region), matrix, (side, side), flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    return Image.fromarray(pixels)
