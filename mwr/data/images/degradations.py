"""Poor copies of an image: blurred, dim, tiny or partly covered.

A model that never met one gives it an ordinary rank with an ordinary interval.
"""

import zlib

import cv2
import numpy as np
from PIL import Image

from mwr.data.images.loading import Pixels
from mwr.data.images.preprocessing import Preprocessing


def poor_copy(preprocessing: Preprocessing, copy: int, image: Image.Image, _: int) -> Pixels:
    return degraded(preprocessing(image), copy)


def degraded(pixels: Pixels, copy: int = 0) -> Pixels:
    """The same pixels and number always give the same copy."""
    rng, side = np.random.default_rng([zlib.crc32(pixels.tobytes()), copy]), len(pixels)
    kind, harm = rng.integers(6), rng.random()
    if kind < 2:
        return np.asarray(cv2.GaussianBlur(pixels, (0, 0), (0.01 + 0.035 * harm) * side), np.uint8)
    if kind == 2:
        return np.asarray(pixels / (3 + 9 * harm) + 0.5, np.uint8)
    if kind == 3:
        few = min(side // 3, round(10 + 22 * harm))
        small = cv2.resize(pixels, (few, few), interpolation=cv2.INTER_AREA)
        return np.asarray(cv2.resize(small, (side, side), interpolation=cv2.INTER_CUBIC), np.uint8)
    covered, colour = pixels.copy(), rng.integers(256, size=3)
    if kind == 4:  # On a face these two are a mask and sunglasses.
        shapes = [(0.5, 0.8, 0.45, 0.3)]
    else:
        shapes, colour = [(x, 0.28, 0.18, 0.11) for x in (0.29, 0.71)], colour // 6
    for shape in np.multiply(shapes, side * rng.uniform(0.88, 1.12, 4)).astype(int).tolist():
        cv2.ellipse(covered, shape[:2], shape[2:], 0, 0, 360, colour.tolist(), cv2.FILLED)
    return covered
