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
        self._rgb = None if bgr else self._array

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

        (left, top, right, bottom), whole = region, region == (0, 0, *self.size)
        # A linear filter antialiases only as far as a half, so a mean of whole pixels goes first.
        step = max(1, min((right - left) // size[0], (bottom - top) // size[1]))
        if step == 1 and whole and self._rgb is None:
            self._rgb = np.asarray(self.image())  # Its faces are then cut from this.
        if step == 1 and self._rgb is not None:
            return np.asarray(cv2.resize(self._rgb[top:bottom, left:right], size), np.uint8)
        if isinstance(self._source, np.ndarray) and not whole:
            some = Photo(self._source[top:bottom, left:right], self._bgr)
            return some.part((0, 0, *some.size), size)
        if (right - left) % step or (bottom - top) % step:
            return np.asarray(
                self.image().resize(size, Image.Resampling.BILINEAR, region, reducing_gap=1)
            )
        return np.asarray(cv2.resize(np.asarray(self.image().reduce(step, region)), size), np.uint8)

    def sketch(self, step: int) -> Pixels:
        """Green stands for the brightness."""
        if self._array is not None:
            return self._array[::step, ::step, 1].copy()
        size = -(-self.size[0] // step), -(-self.size[1] // step)
        return np.asarray(self.image().resize(size, Image.Resampling.NEAREST).getchannel("G"))
