"""The blur and the warp of `alignment.align` in a graph, for a GPU and for the packed file.

Planes are floats, batch x RGB x height x width. Each has a similarity: a row of its factor and its
shift, each as x and y.
"""

import numpy as np

from mwr.faces.alignment import BLUR
from mwr.graphs.values import Value, concatenated

_REACH = 2


def blurred(planes: Value, similarities: Value) -> Value:
    """OpenCV's `GaussianBlur` of 5 x 5 pixels. A face that is enlarged stays as it is."""
    squares = (similarities[:, :2] * similarities[:, :2]).sum(1).with_axis(1)
    variance = (BLUR**2 * (squares - 1)).maximum(1e-3)
    weights = (-0.5 * np.arange(_REACH + 1) ** 2 / variance).op("Exp")
    weights = (weights / (2 * weights.sum(1) - 1).with_axis(1)).with_axis(1, 3, 4)
    # A convolution has one kernel for a whole batch. So it sums the pixels at each distance.
    rings = np.abs(np.arange(-_REACH, _REACH + 1)) == np.arange(_REACH + 1)[:, None]
    height, width = planes.shape[2], planes.shape[3]
    for kernel in (rings[:, None, None], rings[:, None, :, None]):
        pads = planes.whole([0, 0, *(side // 2 for side in kernel.shape[2:])] * 2)
        padded = planes.reshape(-1, 1, height, width).op("Pad", pads, mode="edge")
        sums = padded.op("Conv", kernel).reshape(-1, 3, len(rings), height, width)
        planes = (sums * weights).sum(2)
    return planes


def warped(planes: Value, similarities: Value, places: Value) -> Value:
    """The planes of the crops, not yet rounded. `places` counts the pixels of a crop's side."""
    real, imaginary, x, y = (similarities[:, n].with_axis(1, 2) for n in range(4))
    sides, down = planes.shape.astype(np.float32), places.with_axis(1)
    # GridSample counts from -1 at one edge to 1 at the other.
    grid = [
        ((along * places + start + 0.5) * (2 / side) - 1 + across * down * (2 / side)).with_axis(3)
        for along, across, start, side in (
            (real, 0 - imaginary, x, sides[3]),
            (imaginary, real, y, sides[2]),
        )
    ]
    return planes.op("GridSample", concatenated(grid, 3), mode="bicubic", padding_mode="border")
