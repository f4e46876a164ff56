"""Cut a face out of a photo, with its eyes, nose and mouth where the model expects them."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image

from mwr.method.arrays import Array


def align(
    image: Image.Image, points: Array, template: Sequence[Sequence[float]], side: int
) -> Image.Image:
    """Turn, scale and shift the image so that the points fall as near the template as they can."""
    # As complex numbers, that transform is a line: source = factor * target + shift.
    source, target = points @ [1, 1j], np.array(template) @ [side, side * 1j]
    factor, shift = np.polyfit(target, source, 1)
    corners = factor * side * np.array([0, 1, 1j, 1 + 1j]) + shift
    # A warp does not antialias, so a large face is first reduced by a whole factor.
    step = max(1, int(abs(factor)))
    ends = np.array([corners.real, corners.imag])
    left, top = np.clip(ends.min(1) - 2 * step, 0, np.array(image.size) - 1).astype(int)
    right, bottom = np.clip(ends.max(1) + 2 * step, (left + 1, top + 1), image.size).astype(int)
    region = image.reduce(step, (left, top, right, bottom))
    factor, shift = factor / step, (shift - complex(left, top) - (step - 1) * (0.5 + 0.5j)) / step
    matrix = np.array(
        [[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]]
    )
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    pixels = cv2.warpAffine(
        np.asarray(region), matrix, (side, side), flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    return Image.fromarray(pixels)
