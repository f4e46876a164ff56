"""A photo or a video's frame, from which only the parts that are looked at become RGB arrays."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from PIL import Image

from mwr.data.images import Pixels

Size = tuple[int, int]
Region = tuple[int, int, int, int]
"""Its left, top, right and bottom, inside the picture."""
SKETCH = 32, 18


class Picture(Protocol):
    @property
    def size(self) -> Size: ...

    def part(self, region: Region, size: Size) -> Pixels:
        """That region at that size, with antialiasing."""

    def sketch(self) -> Pixels:
        """The brightness at a few places, which costs next to nothing."""

    def image(self) -> Image.Image: ...


@dataclass(frozen=True)
class Photo:
    rgb: Image.Image

    @property
    def size(self) -> Size:
        return self.rgb.size

    def part(self, region: Region, size: Size) -> Pixels:
        import cv2

        # A linear filter antialiases only as far as a half, so a mean of whole pixels goes first.
        step = max(1, min((region[2] - region[0]) // size[0], (region[3] - region[1]) // size[1]))
        if (region[2] - region[0]) % step or (region[3] - region[1]) % step:
            return np.asarray(
                self.rgb.resize(size, Image.Resampling.BILINEAR, region, reducing_gap=1)
            )
        whole = region == (0, 0, *self.size) and step == 1
        pixels = np.asarray(self.rgb if whole else self.rgb.reduce(step, region))
        return np.asarray(cv2.resize(pixels, size), np.uint8)

    def sketch(self) -> Pixels:
        return np.asarray(self.rgb.resize(SKETCH, Image.Resampling.NEAREST).convert("L"))

    def image(self) -> Image.Image:
        return self.rgb
