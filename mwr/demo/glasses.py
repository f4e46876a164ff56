"""A made-up ordinal task: how full is the glass?"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

LEVELS = 10
_SIDE = 64


def glass(level: int, rng: np.random.Generator) -> Image.Image:
    def colour(low: int, high: int) -> tuple[int, ...]:
        return tuple(rng.integers(low, high, 3).tolist())

    side = 3 * _SIDE
    image = Image.new("RGB", (side, side), colour(190, 256))
    width, height = rng.uniform(0.35, 0.5) * side, rng.uniform(0.62, 0.72) * side
    x, y = rng.uniform(0.45, 0.55, 2) * side
    left, right, top, bottom = x - width / 2, x + width / 2, y - height / 2, y + height / 2
    surface = bottom - height * (level + rng.uniform(0.3, 0.7)) / LEVELS
    pen = ImageDraw.Draw(image)
    pen.rectangle((left, surface, right, bottom), colour(40, 160))
    pen.line([(left, top), (left, bottom), (right, bottom), (right, top)], colour(0, 40), 4)
    pixels = np.asarray(
        image.rotate(rng.uniform(-5, 5), fillcolor=image.getpixel((0, 0))).reduce(3)
    )
    return Image.fromarray((pixels + rng.normal(0, 5, pixels.shape)).clip(0, 255).astype(np.uint8))


def write_glasses(folder: Path, each: int, seed: int) -> None:
    """A subfolder for each level."""
    rng = np.random.default_rng(seed)
    for level in range(LEVELS):
        (folder / str(level)).mkdir(parents=True)
        for number in range(each):
            glass(level, rng).save(folder / str(level) / f"{number}.png")
