"""16-bit pixels as 8-bit ones. Cameras and X-ray machines often fill only the low 10 to 14 bits."""

import re
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mwr.errors import ImageError
from mwr.options import Options, option

# An image that needs no more bits than this is at most a quarter as bright as it could be.
_NEARLY_BLACK = 14
_BITS_PER_SAMPLE, _MAX_SAMPLE_VALUE, _SIGNED_MAX_SAMPLE_VALUE = 258, 281, 341
_PHOTOMETRIC, _WHITE_IS_ZERO = 262, 0
SAMPLE_FORMAT, _SIGNED, FLOAT = 339, 2, 3
_PNG_DEPTH_AT = 24


@dataclass(frozen=True)
class BitsOption(Options):
    bits: int | None = option(
        None, "How many bits count in a 16-bit image that does not say.", "8..16", least=8, most=16
    )


def eight_bits(pixels: NDArray[Any], given: int | None, stated: int | None = None) -> NDArray[Any]:
    """`stated` is what the file says of its significant bits, and `given` what the user says."""
    used = int(pixels.max()).bit_length()
    if stated:
        # By PNG's rules such pixels are stretched over all 16 bits. Many cameras do not do that.
        bits = stated if used <= stated else 16
    elif given:
        if used > given:
            raise ImageError(f"the image uses {used} bits, more than --bits {given}")
        bits = given
    elif used <= _NEARLY_BLACK and (pixels % 257).any() and (pixels % 256).any():
        raise ImageError(
            f"the image is nearly black: it uses {used} of its 16 bits, and does not say how many "
            f"count. Give their number, such as --bits {max(8, used + used % 2)} (bits= in "
            "Python), or --bits 16 if it is that dark"
        )
    else:
        bits = 16
    narrow: NDArray[Any] = (pixels >> (max(8, bits) - 8)).astype(np.uint8)
    return narrow


def grey_in_eight_bits(
    pixels: NDArray[Any], given: int | None, stated: int | None = None
) -> NDArray[Any]:
    """Of any integer type. Which part of a wider range shows the picture, only its maker knows."""
    least, most = int(pixels.min()), int(pixels.max())
    if least < 0 or most > 65535:
        raise ImageError(
            f"the image has signed or 32-bit values, from {least} to {most}: "
            "save the range that you look at with 8 or 16 bits, from 0"
        )
    return eight_bits(pixels.astype(np.uint16), given, stated)


def narrowed(image: Image.Image, file: IO[bytes], given: int | None) -> Image.Image:
    """A decoded image in 8 bits, by what its file says. Most need no change."""
    depth, stated = _depth(image, file)
    tags = getattr(image, "tag_v2", {})
    signed = _SIGNED in tags.get(SAMPLE_FORMAT, ())
    if image.mode == "F" or (depth <= 8 and not signed):
        return image
    if image.mode.startswith("I") or signed:
        pixels = np.asarray(image).view(np.int8) if depth == 8 else np.asarray(image)
        if signed and pixels.max() >> (depth - 2):
            stated = stated or depth - 1  # It reaches the top of a range that has one bit less.
        pixels = grey_in_eight_bits(pixels, given, stated)
        # Pillow inverts only 8 bits itself.
        result = Image.fromarray(~pixels if tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO else pixels)
        result.info = {key: value for key, value in image.info.items() if key != "transparency"}
        return result
    # Pillow has dropped the low byte of each colour. That is right only if all 16 bits count.
    used = int(np.asarray(image.convert("RGB")).max()).bit_length() + 8
    if used > (stated or _NEARLY_BLACK) and given in (None, 16):
        return image
    import cv2

    file.seek(0)
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    colours = cv2.imdecode(np.frombuffer(file.read(), np.uint8), flags)
    if colours is None:
        raise ImageError("this kind of 16-bit image cannot be read: save it as PNG")
    result = Image.fromarray(eight_bits(colours[..., ::-1], given, stated))
    result.info = image.info
    if "A" in image.getbands():
        result.putalpha(image.getchannel("A"))
    return result


def _depth(image: Any, file: IO[bytes]) -> tuple[int, int | None]:
    """The bits that each value takes, and how many of them count if the file says so."""
    if image.format == "PNG":
        file.seek(0)
        start = file.read(1 << 20).partition(b"IDAT")[0]
        chunk = re.search(rb"(?s)\0\0\0[\1-\4]sBIT(.)", start)
        return start[_PNG_DEPTH_AT], chunk[1][0] if chunk and chunk[1][0] < 16 else None
    if image.format == "TIFF":
        depth = int(np.max(image.tag_v2.get(_BITS_PER_SAMPLE, 1)))
        tags = (image.tag_v2.get(tag) for tag in (_MAX_SAMPLE_VALUE, _SIGNED_MAX_SAMPLE_VALUE))
        stated = min([depth, *(int(np.max(most)).bit_length() for most in tags if most)])
        return depth, stated if stated < 16 else None
    # Pillow has stretched a PGM file's values over 16 bits, from the range that the file states.
    if image.format == "PPM" and image.mode.startswith("I"):
        file.seek(0)
        return 16, None if b"65535" in file.read(1024).split() else 16
    return 16 if image.mode.startswith("I") else 8, None
