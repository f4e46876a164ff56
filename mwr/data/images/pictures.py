"""A photo or a video's frame, from which only the parts that are looked at become RGB arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from PIL import Image

from mwr.data.images.loading import Pixels, image_size, load_image
from mwr.method.arrays import Array

Size = tuple[int, int]
Region = tuple[int, int, int, int]
"""Its left, top, right and bottom, inside the picture."""
SAME_COLOURS = np.eye(3, 4)


@dataclass(frozen=True)
class Layout:
    """Where a picture's bytes lie, so that a GPU can read them as they are."""

    blocks: Sequence[Pixels | range]
    """Flat arrays, or addresses on the GPU. Places count through all of them."""
    channels: Sequence[tuple[int, int, int, int, int]]
    """For each of three: its first place, its steps down and across, its height and its width."""
    colours: Array
    """From those three and 1 to red, green and blue."""
    halves: bool = False
    """Whether `part` reduces it by halving, and not by any whole factor."""


class Picture(Protocol):
    @property
    def size(self) -> Size: ...

    def part(self, region: Region, size: Size) -> Pixels:
        """That region at that size, with antialiasing."""

    def sketch(self, step: int) -> Pixels | None:
        """The brightness of one pixel in `step` each way, if that costs next to nothing."""

    def image(self) -> Image.Image: ...

    def layout(self) -> Layout: ...


class Photo:
    """Of an RGB image, or of a uint8 array of shape (H, W, 3), which a GPU takes as it is."""

    def __init__(self, source: Image.Image | Pixels, bgr: bool = False) -> None:
        self._source, self._bgr, self.size = source, bgr, image_size(source)
        self._array = source if isinstance(source, np.ndarray) else None

    def image(self) -> Image.Image:
        if isinstance(self._source, np.ndarray):
            self._source, self._bgr = load_image(self._source, self._bgr), False
        return self._source

    def layout(self) -> Layout:
        (width, height), order = self.size, (2, 1, 0) if self._bgr else (0, 1, 2)
        channels = [(first, 3 * width, 3, height, width) for first in order]
        return Layout([np.asarray(self._source).ravel()], channels, SAME_COLOURS)

    def part(self, region: Region, size: Size) -> Pixels:
        import cv2

        if isinstance(self._source, np.ndarray) and region != (0, 0, *self.size):
            some = Photo(self._source[region[1] : region[3], region[0] : region[2]], self._bgr)
            return some.part((0, 0, *some.size), size)
        # A linear filter antialiases only as far as a half, so a mean of whole pixels goes first.
        step = max(1, min((region[2] - region[0]) // size[0], (region[3] - region[1]) // size[1]))
        if (region[2] - region[0]) % step or (region[3] - region[1]) % step:
            return np.asarray(
                self.image().resize(size, Image.Resampling.BILINEAR, region, reducing_gap=1)
            )
        whole = region == (0, 0, *self.size) and step == 1
        pixels = np.asarray(self.image() if whole else self.image().reduce(step, region))
        return np.asarray(cv2.resize(pixels, size), np.uint8)

    def sketch(self, step: int) -> Pixels:
        """Green stands for the brightness."""
        if self._array is not None:
            return self._array[::step, ::step, 1].copy()
        size = -(-self.size[0] // step), -(-self.size[1] // step)
        return np.asarray(self.image().resize(size, Image.Resampling.NEAREST).getchannel("G"))
