"""Poor copies of an image: blurred, badly lit, grainy, tiny, slanted or partly covered.

A model that never met one gives it an ordinary rank with an ordinary interval.
"""

import zlib
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from PIL import Image

from mwr.data.images.loading import Pixels
from mwr.data.images.preprocessing import Preprocessing

Random = np.random.Generator


def poor_copy(preprocessing: Preprocessing, copy: int, image: Image.Image, _: int) -> Pixels:
    return degraded(preprocessing(image), copy)


def degraded(pixels: Pixels, copy: int = 0) -> Pixels:
    """The same pixels and number always give the same copy."""
    rng = np.random.default_rng([zlib.crc32(pixels.tobytes()), copy])
    changed = _HARMS[rng.integers(len(_HARMS))](pixels, rng.random(), rng)
    return np.asarray(np.clip(changed + 0.5, 0, 255), np.uint8)


# Each takes the pixels, and how bad the harm is, from 0 to 1.


def _out_of_focus(pixels: Pixels, harm: float, rng: Random) -> Any:
    return cv2.GaussianBlur(pixels, (0, 0), (0.008 + 0.035 * harm) * len(pixels))


def _shaken(pixels: Pixels, harm: float, rng: Random) -> Any:
    length = 1 + round((0.03 + 0.09 * harm) * len(pixels))
    return cv2.blur(pixels, (length, 1) if rng.random() < 0.7 else (1, length))


def _tiny(pixels: Pixels, harm: float, rng: Random) -> Any:
    few = min(len(pixels) // 3, round(12 + 40 * harm))
    small = cv2.resize(pixels, (few, few), interpolation=cv2.INTER_AREA)
    return cv2.resize(small, pixels.shape[:2], interpolation=cv2.INTER_CUBIC)


def _compressed(pixels: Pixels, harm: float, rng: Random) -> Any:
    few = min(len(pixels), int(rng.integers(44, 90)))
    small = cv2.resize(pixels[..., ::-1], (few, few), interpolation=cv2.INTER_AREA)
    saved = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, round(35 - 27 * harm)])[1]
    read: Any = cv2.imdecode(saved, cv2.IMREAD_COLOR)
    return cv2.resize(read[..., ::-1], pixels.shape[:2], interpolation=cv2.INTER_CUBIC)


def _grainy(pixels: Any, harm: float, rng: Random) -> Any:
    cells = round(len(pixels) * rng.uniform(0.6, 1))
    grain = rng.normal(0, 5 + 22 * harm, (cells, cells, rng.choice([1, 1, 3])))
    return pixels + np.atleast_3d(cv2.resize(grain, pixels.shape[:2]))


def _dim(pixels: Pixels, harm: float, rng: Random) -> Any:
    return pixels / (2 + 9 * harm**2) + rng.normal(0, 4 * rng.random(), pixels.shape)


def _overexposed(pixels: Pixels, harm: float, rng: Random) -> Any:
    return pixels * (1.3 + harm)


def _faded(pixels: Pixels, harm: float, rng: Random) -> Any:
    return (pixels - pixels.mean()) / (1.5 + 3 * harm) + rng.uniform(90, 200)


def _harsh(pixels: Pixels, harm: float, rng: Random) -> Any:
    middle = pixels.mean() * rng.uniform(0.7, 1.1)
    return (pixels - middle) * (1.4 + harm) + middle


def _half_lit(pixels: Pixels, harm: float, rng: Random) -> Any:
    light = np.linspace(0.3 - 0.4 * harm, rng.uniform(0.9, 1.5), len(pixels)).clip(0.1, 1)
    return pixels * light[:: rng.choice([-1, 1]), None]


def _slanted(pixels: Pixels, harm: float, rng: Random) -> Any:
    narrow, middle = 0.85 - 0.25 * harm, len(pixels) / 2
    scales = np.diag([narrow**0.6, narrow**-0.4])
    matrix = np.column_stack([scales, middle - scales @ [middle, middle]])
    return cv2.warpAffine(pixels, matrix, pixels.shape[:2], borderMode=cv2.BORDER_REPLICATE)


def _covered(pixels: Pixels, harm: float, rng: Random) -> Any:
    """On a face, by a mask or by sunglasses."""
    covered, colour, shapes = pixels.copy(), rng.integers(256, size=3), [(0.5, 0.8, 0.45, 0.3)]
    if harm < 0.5:
        shapes, colour = [(x, 0.28, 0.18, 0.11) for x in (0.29, 0.71)], colour // 6
    for shape in np.multiply(shapes, len(pixels) * rng.uniform(0.88, 1.12, 4)).astype(int).tolist():
        cv2.ellipse(covered, shape[:2], shape[2:], 0, 0, 360, colour.tolist(), cv2.FILLED)
    return covered


_HARMS: tuple[Callable[[Pixels, float, Random], Any], ...] = (
    *(_out_of_focus, _shaken, _tiny, _compressed, _grainy, _dim),
    *(_overexposed, _faded, _harsh, _half_lit, _slanted, _covered),
)
