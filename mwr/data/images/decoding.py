"""From the bytes of an image file to its pixels."""

import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import IO, Any

from PIL import ExifTags, Image, ImageChops, UnidentifiedImageError

from mwr.data.images.bit_depth import FLOAT, SAMPLE_FORMAT, narrowed
from mwr.data.images.colours import FLOATS
from mwr.data.images.jpeg_runs import JPEG_END, may_follow
from mwr.data.images.raw import RAW, is_raw, read_tags
from mwr.errors import ImageError, require

MAX_PIXELS = 250_000_000
# Not all that Pillow knows: some of its readers hand the file to another program.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "JPEG2000")
# The further pictures of an MPO or a HEIC are other views of the first, such as its depth.
_WITH_FRAMES = ("GIF", "PNG", "WEBP", "AVIF", "TIFF")
# A still AVIF can be saved as a sequence that shows it a few times.
_MOST_REPEATS = 8
_SUBFILE_TYPE, _REDUCED_OR_MASK = 254, 0b101
_UPRIGHT = {
    "2": Image.Transpose.FLIP_LEFT_RIGHT,
    "3": Image.Transpose.ROTATE_180,
    "4": Image.Transpose.FLIP_TOP_BOTTOM,
    "5": Image.Transpose.TRANSPOSE,
    "6": Image.Transpose.ROTATE_270,
    "7": Image.Transpose.TRANSVERSE,
    "8": Image.Transpose.ROTATE_90,
}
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
    file.seek(0)
    if not (start := file.read(64)):
        raise ImageError("the file is empty")
    if is_raw(file, start):
        raise ImageError(RAW)
    if (boxed := boxed_format(start)) == "HEIF":
        require("pillow_heif", "heic").register_heif_opener()
    try:
        image = Image.open(file, formats=(boxed,) if boxed else _FORMATS)
    except UnidentifiedImageError as error:
        raise ImageError(_why_unknown(file)) from error
    check_size(*image.size)
    return image


def _why_unknown(file: IO[bytes]) -> str:
    import puremagic

    file.seek(0)
    start, kinds = file.read(4096), ("image/", "video/", "application/pdf")
    with suppress(Exception):  # Each raises its own types on what it does not know.
        found = next(e for e in puremagic.magic_string(start) if e.mime_type.startswith(kinds))
        if found.mime_type == "image/tiff":
            tags = read_tags(file, start)
            if FLOAT in tags.get(SAMPLE_FORMAT, ()):
                return FLOATS
            if ExifTags.Base.ImageWidth in tags:
                return "this kind of TIFF cannot be read: save it as PNG"
        if Image.registered_extensions().get(found.extension) in (*_FORMATS, "AVIF"):
            return "the start of the image is cut or damaged"
        return f"its format, {found.name}, cannot be read as an image: save it as PNG or JPEG"
    return "not an image in a format that can be read"


def decode(file: IO[bytes], at_least: int | None, bits: int | None) -> tuple[Image.Image, bool]:
    """The first picture, and whether the file may have more."""
    image: Any = open_image(file)
    more = getattr(image, "is_animated", False)
    try:
        _load(image, at_least)
    except OSError:
        if image.format not in ("JPEG", "MPO") or not (whole := _without_end(file, at_least)):
            raise
        image = whole
    more = more or (image.format == "JPEG" and may_follow(file, image.decodermaxblock))
    return upright(narrowed(image, file, bits)), more


def is_animated(image: Image.Image) -> bool:
    """Or a TIFF of several pages. It is left at some later frame."""
    if not getattr(image, "is_animated", False):
        return False
    if image.format == "AVIF" and getattr(image, "n_frames", 0) <= _MOST_REPEATS:
        first = image.tobytes()
        return any(image.tobytes() != first for _ in seek_frames(image))
    return len([*islice(seek_frames(image), 2)]) > 1


def seek_frames(image: Image.Image) -> Iterator[None]:
    """Move to each frame of an animation, or each page of a TIFF that is not a thumbnail."""
    yield
    with suppress(EOFError):
        while image.format in _WITH_FRAMES:
            image.seek(image.tell() + 1)
            if not getattr(image, "tag_v2", {}).get(_SUBFILE_TYPE, 0) & _REDUCED_OR_MASK:
                check_size(*image.size)
                yield


def upright(image: Image.Image) -> Image.Image:
    """Turned as its EXIF says. Pillow's own function fails on a mistake in any other tag."""
    turn = None
    with suppress(Exception):
        turn = _UPRIGHT.get(str(image.getexif().get(ExifTags.Base.Orientation)))
    if turn is None:
        return image
    turned = image.transpose(turn)
    turned.info = {k: image.info[k] for k in ("icc_profile", "transparency") if k in image.info}
    return turned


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
        _load(open_image(io.BytesIO(content + filler + JPEG_END)), at_least)
        for filler in (b"", _FILLER)
    )
    return None if ImageChops.difference(plain, filled).getbbox(alpha_only=False) else plain


def check_size(width: int, height: int, most: int = MAX_PIXELS) -> None:
    if not width or not height:
        raise ImageError(f"the image is empty: {width}x{height} pixels")
    if width * height > most:
        raise ImageError(f"{width}x{height} is past the limit of {most:,} pixels")
