"""Any image that a user has, as the RGB pixels that it shows."""

import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from mwr.errors import ImageError, MissingExtraError, first_line, require

Pixels = NDArray[np.uint8]
ImageLike = str | os.PathLike[str] | bytes | bytearray | memoryview | Image.Image | NDArray[Any]

MAX_PIXELS = 250_000_000
SUFFIXES = frozenset(
    [
        ".jpg",
        ".jpeg",
        ".jpe",
        ".jfif",
        ".png",
        ".webp",
        ".tif",
        ".tiff",
        ".bmp",
        ".gif",
        ".ppm",
        ".pgm",
        ".heic",
        ".heif",
        ".avif",
    ]
)
# Not all that Pillow knows: some of its readers hand the file to another program.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF")

# Pillow's own default refuses a 200-megapixel phone photo. A limit that the app set stays.
if Image.MAX_IMAGE_PIXELS == 1024**3 // 4 // 3:
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS


def load_image(source: ImageLike, bgr: bool = False, at_least: int | None = None) -> Image.Image:
    """Read an image as a `Predictor` does: upright 8-bit RGB, with transparency over white.

    `bgr` is the channel order of an array. With `at_least`, a large JPEG is decoded at a half,
    a quarter or an eighth of its size, as long as its sides keep that many pixels.
    """
    if isinstance(source, np.ndarray):
        return _as_rgb(_from_array(source, bgr))
    if not isinstance(source, str | os.PathLike | bytes | bytearray | memoryview | Image.Image):
        raise ImageError(
            f"expected a path, bytes, a PIL image or a uint8 array, got {type(source).__name__}"
        )
    try:
        if isinstance(source, Image.Image):
            _check_size(*source.size)
            return _as_rgb(ImageOps.exif_transpose(source))
        is_path = isinstance(source, str | os.PathLike)
        with open(source, "rb") if is_path else io.BytesIO(source) as file:  # type: ignore[arg-type]
            return _decode(file, at_least)
    except ImageError:
        raise
    except MissingExtraError as error:
        raise ImageError(f"this is a HEIC image, and {error}") from error
    except UnidentifiedImageError as error:
        raise ImageError("not an image in a known format, or its start is damaged") from error
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise ImageError(f"the image is past the limit of {MAX_PIXELS:,} pixels") from error
    except Exception as error:  # Pillow's readers raise many types on a damaged file.
        cause = getattr(error, "strerror", None)
        raise ImageError(cause or f"the image is cut or damaged: {first_line(error)}") from error


def _decode(file: IO[bytes], at_least: int | None) -> Image.Image:
    start = file.read(12)
    if not start:
        raise ImageError("the file is empty")
    formats: tuple[str, ...] = _FORMATS
    if start[4:] == b"ftypavif":
        formats = ("AVIF",)
    elif start[4:10] in (b"ftyphe", b"ftypmi", b"ftypms"):
        require("pillow_heif", "heic").register_heif_opener()
        formats = ("HEIF",)
    image = Image.open(file, formats=formats)
    _check_size(*image.size)
    if at_least:
        image.draft(None, (at_least, at_least))
    image.load()
    ImageOps.exif_transpose(image, in_place=True)
    return _as_rgb(image)


def _check_size(width: int, height: int) -> None:
    if not width or not height:
        raise ImageError(f"the image is empty: {width}x{height} pixels")
    if width * height > MAX_PIXELS:
        raise ImageError(f"{width}x{height} is past the limit of {MAX_PIXELS:,} pixels")


def _from_array(array: NDArray[Any], bgr: bool) -> Image.Image:
    if array.dtype not in (np.uint8, np.uint16):
        raise ImageError(f"the array is {array.dtype}: convert it to uint8, from 0 to 255")
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or array.shape[2] not in (1, 2, 3, 4):
        if array.ndim == 3 and array.shape[0] in (1, 3, 4):
            raise ImageError(
                f"the array {array.shape} is channels-first: transpose it to (H, W, 3)"
            )
        raise ImageError(f"expected an array of shape (H, W, 3), got {array.shape}")
    _check_size(array.shape[1], array.shape[0])
    if array.dtype == np.uint16:
        array = (array >> 8).astype(np.uint8)
    image = Image.fromarray(array[..., 0] if array.shape[2] == 1 else array)
    if bgr and array.shape[2] >= 3:
        blue, green, red, *alpha = image.split()
        image = Image.merge(image.mode, (red, green, blue, *alpha))
    return image


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F":
        raise ImageError("the image has floating-point pixels: save it with 8 or 16 bits")
    if image.mode.startswith("I"):
        # Pillow's convert() clips 16-bit grey at 255 and leaves it white.
        image = _from_array(np.asarray(image).clip(0, 65535).astype(np.uint16), bgr=False)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def images_under(folder: Path) -> Iterator[Path]:
    """The images at any depth, in name order, without hidden files and folders."""

    def fail(error: OSError) -> None:
        raise error

    for root, folders, names in os.walk(folder, onerror=fail):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if not name.startswith(".") and os.path.splitext(name)[1].lower() in SUFFIXES:
                yield Path(root, name)
