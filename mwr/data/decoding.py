"""From the bytes of an image file to its pixels."""

import io
from typing import IO

from PIL import Image, ImageChops, ImageOps

from mwr.data.depth import narrowed
from mwr.errors import ImageError, require

MAX_PIXELS = 250_000_000
# Not all that Pillow knows: some of its readers hand the file to another program.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF")
_JPEG_END = b"\xff\xd9"
# Bytes that are no picture, with each of the markers at which a JPEG's data can start afresh.
_FILLER = b"".join(b"\xa5\x5a" * 8 + bytes([0xFF, marker]) for marker in range(0xD0, 0xD8)) * 2

# Pillow's own default refuses a 200-megapixel phone photo. A limit that the app set stays.
if Image.MAX_IMAGE_PIXELS == 1024**3 // 4 // 3:
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS


def boxed_format(start: bytes) -> str | None:
    """AVIF or HEIF, by the brands in a file's first box. MP4 begins in the same way."""
    brands = start[8 : int.from_bytes(start[:4], "big")] if start[4:8] == b"ftyp" else b""
    if b"avif" in brands or b"avis" in brands:
        return "AVIF"
    return "HEIF" if brands.startswith((b"he", b"mi", b"ms")) else None


def open_image(file: IO[bytes]) -> Image.Image:
    """Only the header is read."""
    if not (start := file.read(64)):
        raise ImageError("the file is empty")
    if (boxed := boxed_format(start)) == "HEIF":
        require("pillow_heif", "heic").register_heif_opener()
    image = Image.open(file, formats=(boxed,) if boxed else _FORMATS)
    check_size(*image.size)
    return image


def decode(file: IO[bytes], at_least: int | None, bits: int | None) -> Image.Image:
    image = open_image(file)
    try:
        _load(image, at_least)
    except OSError:
        if image.format not in ("JPEG", "MPO") or not (whole := _without_end(file, at_least)):
            raise
        image = whole
    image = narrowed(image, file, bits)
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _load(image: Image.Image, at_least: int | None) -> Image.Image:
    if at_least:
        image.draft(None, (at_least, at_least))
    image.load()
    return image


def _without_end(file: IO[bytes], at_least: int | None) -> Image.Image | None:
    """A JPEG that has all of its pixels, and lacks only the marker after them.

    The marker alone would also let a cut file pass, with grey for what it lost. But a cut file
    goes on to decode any bytes that follow, and a whole one does not.
    """
    file.seek(0)
    content = file.read().removesuffix(b"\xff")
    plain, filled = (
        _load(open_image(io.BytesIO(content + filler + _JPEG_END)), at_least)
        for filler in (b"", _FILLER)
    )
    return None if ImageChops.difference(plain, filled).getbbox(alpha_only=False) else plain


def check_size(width: int, height: int, most: int = MAX_PIXELS) -> None:
    if not width or not height:
        raise ImageError(f"the image is empty: {width}x{height} pixels")
    if width * height > most:
        raise ImageError(f"{width}x{height} is past the limit of {most:,} pixels")
