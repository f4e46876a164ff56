"""Any decoded image as 8-bit sRGB, with its transparency over white."""

import io
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image

from mwr.data.images.bit_depth import grey_in_eight_bits
from mwr.errors import ImageError

FLOATS = "the image has floating-point pixels: save it with 8 or 16 bits"


def as_srgb(image: Image.Image, bits: int | None = None) -> Image.Image:
    """The image itself, if it needs no change."""
    if image.mode == "F":
        raise ImageError(FLOATS)
    profile = image.info.get("icc_profile")
    if image.mode.startswith("I"):
        image = Image.fromarray(grey_in_eight_bits(np.asarray(image), bits))
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    mode = "CMYK" if image.mode == "CMYK" else "L" if image.mode in ("1", "L", "LA") else "RGB"
    if isinstance(profile, bytes) and (transform := _to_srgb(profile, mode)):
        image = transform.apply(image if image.mode == mode else image.convert(mode))
    elif image.mode != "RGB":
        image = image.convert("RGBA" if alpha else "RGB").convert("RGB")
    if alpha:
        image = Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
    return image


@lru_cache(16)
def _to_srgb(profile: bytes, mode: str) -> Any:
    """None for a profile that changes nothing, and for a broken one, which viewers ignore too."""
    from PIL import ImageCms

    try:
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    levels = np.indices((6, 6, 6), np.uint8).reshape(3, 1, -1).transpose(1, 2, 0) * 51
    some = Image.fromarray(levels).convert(mode)
    moved = np.asarray(transform.apply(some), int) - np.asarray(some.convert("RGB"))
    return transform if np.abs(moved).max() > 2 else None
