"""A face's alignment and its quality in a graph, for a GPU and for the packed file.

Planes are floats, batch x RGB x height x width. A similarity is a row of its factor and its shift,
each as x and y.
"""

import numpy as np

from mwr.faces import quality
from mwr.faces.alignment import BLUR, similarity
from mwr.graphs.values import Value, concatenated
from mwr.method.arrays import Array

_REACH = 2


def similarities(points: Value, targets: Array) -> Value:
    """`alignment.similarity` of rows of five landmarks. It is linear in those."""
    units = np.eye(10).view(complex)
    return points @ np.array([similarity(each, targets) for each in units]).view(float)


def moved(places: Array, similarities: Value) -> tuple[Value, Value]:
    """The x and the y that each similarity takes those places to."""
    x, y, one = places.real, places.imag, np.ones(len(places))
    return similarities @ np.array([x, -y, one, 0 * one]), similarities @ np.array(
        [y, x, 0 * one, one]
    )


def pose_of(faces: Value, size: Value) -> quality.Pose:
    """`quality.pose_of`, for the detector's rows in an upright picture of that size."""
    points, sides = faces[:, 4:14], faces[:, 2:4] - faces[:, :2]
    fit, xs, ys = (
        similarities(points, quality.TEMPLATE),
        points[:, [0, 2, 4, 6, 8]],
        points[:, [1, 3, 5, 7, 9]],
    )
    x, y = moved(quality.MIDDLE, fit)
    inside = (abs(2 * x - size[0]) <= size[0]) & (abs(2 * y - size[1]) <= size[1])
    x, y = moved(quality.TEMPLATE, fit)
    misfit = (_squares(xs - x) + _squares(ys - y)) / _squares(fit[:, :2]) / len(quality.TEMPLATE)
    # From the eyes' middle to the nose, and to the mouth's middle.
    x, y = (each @ (np.array([[-1, -1, 2, 0, 0], [-1, -1, 0, 1, 1]]).T / 2) for each in (xs, ys))
    yaw = abs(y[:, 0] * x[:, 1] - x[:, 0] * y[:, 1]) / (x[:, 1] * x[:, 1] + y[:, 1] * y[:, 1])
    outside = 1 - inside.count(1) / len(quality.MIDDLE)
    return quality.Pose(sides[:, 0].minimum(sides[:, 1]), outside, misfit.op("Sqrt"), yaw)


def tone_of(planes: Value) -> quality.Tone:
    """`quality.tone_of`."""
    side, rim = quality.THUMBNAIL, quality.RIM
    grey = (planes * np.reshape(quality.GREY, (3, 1, 1))).sum(1).with_axis(1)
    sizes = concatenated([grey.shape[:2], grey.whole([side, side])], 0)
    grey = grey.op("Resize", None, None, sizes, mode="linear").slice([rim] * 2, [-rim] * 2, [2, 3])
    pixels, count, ratios = grey.op("Flatten"), (side - 2 * rim) ** 2, []
    for axis in (2, 3):
        first = grey.slice([1], [side], [axis]) - grey.slice([0], [-1], [axis])
        second = first.slice([1], [side], [axis]) - first.slice([0], [-1], [axis])
        fine, coarse = (_squares(each.op("Flatten")).op("Sqrt") for each in (second, first))
        ratios.append(fine / (coarse + 1))
    mean = pixels.sum(1) / count
    spread = (_squares(pixels - mean.with_axis(1)) / count).op("Sqrt")
    return quality.Tone(
        mean, (pixels > quality.WHITE).count(1) / count, spread, ratios[0].minimum(ratios[1])
    )


def _squares(rows: Value) -> Value:
    return (rows * rows).sum(1)


def blurred(planes: Value, similarities: Value) -> Value:
    """OpenCV's `GaussianBlur` of 5 x 5 pixels. A face that is enlarged stays as it is."""
    squares = _squares(similarities[:, :2]).with_axis(1)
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
    grid = grid_of(planes, similarities, places)
    return planes.op("GridSample", grid, mode="bicubic", padding_mode="border")


def grid_of(planes: Value, similarities: Value, places: Value) -> Value:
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
    return concatenated(grid, 3)
