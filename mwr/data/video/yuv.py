"""A video's frame in the planes that its decoder gave."""

from functools import cache
from itertools import accumulate
from typing import Any

import cv2
import numpy as np
from PIL import Image

from mwr.data.images.loading import Pixels
from mwr.data.images.pictures import Layout, Region, Size
from mwr.method.arrays import Array

FORMATS = ("yuv420p", "yuvj420p")
# The shares of red and of blue in brightness, by FFmpeg's number for the colour space.
_SHARES = {1: (0.2126, 0.0722), 9: (0.2627, 0.0593), 10: (0.2627, 0.0593)}
_BT_601, _FULL_RANGE = (0.299, 0.114), 2


@cache
def _to_rgb(space: int, full_range: bool) -> Array:
    red, blue = _SHARES.get(space, _BT_601)
    from_u, from_v, green = 2 * (1 - blue), 2 * (1 - red), 1 - red - blue
    matrix = np.array(
        [[1, 0, from_v], [1, -from_u * blue / green, -from_v * red / green], [1, from_u, 0]]
    )
    matrix *= 1 if full_range else [255 / 219, 255 / 224, 255 / 224]
    whole = np.column_stack([matrix, -matrix @ [0 if full_range else 16, 128, 128]])
    # OpenCV rounds so for bytes, and a GPU must give the same.
    rounded: Array = np.round(whole * 1024) / 1024
    return rounded


class YuvFrame:
    """A `Picture` of a PyAV frame in one of the `FORMATS`."""

    def __init__(self, frame: Any) -> None:
        self.size: Size = frame.width, frame.height
        self._frame = frame
        self._planes = [
            np.ndarray((each.height, each.width), np.uint8, each, strides=(each.line_size, 1))
            for each in frame.planes
        ]
        full_range = frame.color_range == _FULL_RANGE or frame.format.name == FORMATS[1]
        self._colours = frame.colorspace, full_range

    def part(self, region: Region, size: Size) -> Pixels:
        left, top, right, bottom = region
        colour = slice(top // 2, (bottom + 1) // 2), slice(left // 2, (right + 1) // 2)
        parts = [self._planes[0][top:bottom, left:right], *(p[colour] for p in self._planes[1:])]
        yuv = cv2.merge([_resized(each, size) for each in parts])
        return np.asarray(cv2.transform(yuv, _to_rgb(*self._colours)), np.uint8)

    def sketch(self, step: int) -> Pixels:
        return self._planes[0][::step, ::step].copy()

    def image(self) -> Image.Image:
        return Image.fromarray(self.part((0, 0, *self.size), self.size))

    def layout(self) -> Layout:
        planes = self._frame.planes
        blocks = [np.frombuffer(each, np.uint8) for each in planes]
        starts = accumulate(map(len, blocks), initial=0)
        channels = [(next(starts), each.line_size, 1, each.height, each.width) for each in planes]
        return Layout(blocks, channels, _to_rgb(*self._colours), halves=True)


def _resized(plane: Array, size: Size) -> Array:
    """OpenCV's linear filter antialiases only as far as a half, and its area filter is slow."""
    while plane.shape[1] >= 2 * size[0] and plane.shape[0] >= 2 * size[1]:
        plane = cv2.resize(plane, (plane.shape[1] // 2, plane.shape[0] // 2))
    return cv2.resize(plane, size)
