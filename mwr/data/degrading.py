"""Poor copies of an image: blurred, dim, tiny or partly covered.

A model that never met one gives it an ordinary rank with an ordinary interval.
"""

import math
import zlib
from collections import Counter
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image

from mwr.data.images import Pixels
from mwr.data.labels import Sample
from mwr.data.preprocessing import Preprocessing

POOR_SHARE = 0.25
"""How many poor copies training and calibration take for each ordinary picture."""


def chosen(samples: Sequence[Sample], share: float, salt: str = "") -> list[list[int]]:
    """The rows that get a first copy, those that get a second, and so on, `share` for each in all.

    They go by name, so the list's order does not matter, and a longer list keeps a shorter one's.
    """
    draws, met = np.empty(len(samples)), Counter[str]()
    for row in sorted(range(len(samples)), key=lambda row: samples[row].path.parts):
        name = samples[row].path.name
        draws[row] = zlib.crc32(ascii(f"{name}{salt}{met[name] or ''}").encode()) / 2**32
        met[name] += 1
    rounds = ((draws + copy < share).nonzero()[0].tolist() for copy in range(math.ceil(share)))
    return list(filter(None, rounds))


def with_poor_copies(samples: Sequence[Sample]) -> list[int]:
    """The rows of held-out images that calibration also sees as poor copies."""
    return next(iter(chosen(samples, POOR_SHARE)), [])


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
