"""Random changes to a training image that leave its rank as it was."""

import io
import zlib
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from mwr.data.images.degradations import degraded
from mwr.data.images.loading import Pixels
from mwr.data.images.preprocessing import Preprocessing

_POOR_SHARE = 0.35


def augment(
    preprocessing: Preprocessing, kind: str, seed: Sequence[int], image: Image.Image, index: int
) -> Pixels:
    rng = np.random.default_rng([*seed, index])
    image = _changed(preprocessing, kind, image, rng)
    return np.array(ImageOps.mirror(image) if kind != "none" and rng.random() < 0.5 else image)


def fixed_copy(
    preprocessing: Preprocessing, kind: str, copy: int, image: Image.Image, _: int
) -> Pixels:
    """An image's first copy is mirrored, its second is not, and so on. Each is always the same."""
    rng = np.random.default_rng([zlib.crc32(image.tobytes()), copy])
    image = _changed(preprocessing, kind, image, rng)
    return np.array(image if copy % 2 else ImageOps.mirror(image))


def _changed(
    preprocessing: Preprocessing, kind: str, image: Image.Image, rng: np.random.Generator
) -> Image.Image:
    if kind == "poor":
        if rng.random() < _POOR_SHARE:
            return Image.fromarray(
                degraded(
                    np.asarray(_changed(preprocessing, "paper", image, rng)),
                    int(rng.integers(1 << 30)),
                )
            )
        kind = "scan"
    if kind in ("photo", "scan"):
        image = _as_another_photo(image, preprocessing, rng)
        return _as_a_scan(image, rng) if kind == "scan" and rng.random() < 0.5 else image
    slide = rng.random(2) if kind == "paper" else ()
    return preprocessing.crop(image, preprocessing.box(image, *slide))


def _as_another_photo(
    image: Image.Image, preprocessing: Preprocessing, rng: np.random.Generator
) -> Image.Image:
    """The same subject under another framing, light and camera."""
    box = preprocessing.box(image, rng.random(), rng.random(), zoom=rng.uniform(0.94, 1.15))
    image = preprocessing.crop(image, box)
    if rng.random() < 0.4:
        image = image.rotate(rng.uniform(-10, 10), Image.Resampling.BICUBIC)
    image = ImageEnhance.Color(image).enhance(0 if rng.random() < 0.2 else rng.uniform(0.6, 1.3))
    for change in (ImageEnhance.Brightness, ImageEnhance.Contrast):
        image = change(image).enhance(rng.uniform(0.75, 1.25))
    if rng.random() < 0.1:
        image = image.filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 1.0) * image.width / 112))
    if rng.random() < 0.1:
        saved = io.BytesIO()
        image.save(saved, "JPEG", quality=int(rng.integers(40, 90)))
        image = Image.open(saved).convert("RGB")
    if rng.random() < 0.3:
        width, height = (rng.uniform(0.15, 0.4, 2) * image.width).astype(int)
        x, y = rng.integers(image.width - width), rng.integers(image.height - height)
        image.paste((128, 128, 128), (int(x), int(y), int(x + width), int(y + height)))
    return image


def _as_a_scan(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """An old print, scanned. A network that never met grain takes it for wrinkles."""
    side = image.width
    if rng.random() < 0.5:
        image = image.convert("L").convert("RGB")
    pixels = (np.asarray(image) / 255) ** np.exp(rng.uniform(-0.45, 0.45))
    if rng.random() < 0.6:
        pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.003, 0.013) * side)
    middle, contrast = pixels.mean(), np.exp(rng.uniform(-0.5, 0.35))
    pixels = (pixels - middle) * contrast + middle + rng.uniform(-0.08, 0.12)
    if rng.random() < 0.5:
        pixels += rng.normal(0, 0.05, 3)
    if rng.random() < 0.75:
        cells = max(1, round(side * rng.uniform(0.35, 1.0)))
        grain = rng.normal(0, rng.uniform(0.003, 0.035), (cells, cells, rng.choice([1, 1, 3])))
        pixels += np.atleast_3d(cv2.resize(grain, image.size, interpolation=cv2.INTER_CUBIC))
    for _ in range(rng.integers(1, 8) if rng.random() < 0.2 else 0):
        (x, y), speck = rng.integers(side, size=2), 1 + side // 128
        pixels[y : y + speck, x : x + speck] = rng.random()
    return Image.fromarray((pixels.clip(0, 1) * 255).round().astype(np.uint8))
