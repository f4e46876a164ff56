"""Any image that a user has, as the RGB pixels that it shows."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mwr.data.images.bit_depth import BitsOption, eight_bits, narrowed
from mwr.data.images.colours import as_srgb
from mwr.data.images.decoding import MAX_PIXELS as MAX_PIXELS
from mwr.data.images.decoding import (
    check_size,
    decode,
    is_animated,
    open_image,
    seek_frames,
    upright,
)
from mwr.data.images.dicom import dicom_frames, dicom_shape, is_dicom
from mwr.data.images.jpeg_runs import FRAME_SECONDS, is_run, jpegs_in
from mwr.errors import ImageError, MissingExtraError, first_line

Pixels = NDArray[np.uint8]
ImageLike = (
    str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | Image.Image | NDArray[Any]
)
"""A path, a `data:` URI, a file's bytes, an open binary file, a PIL image, an array or a tensor."""

_DATA_URI = re.compile(r"data:[\w/+.;=-]*,", re.IGNORECASE)
_BASE64 = re.compile(r"[\w+/=\s-]{256,}")


class FramesError(ImageError):
    """One picture was asked for, and the file has several."""


def load_image(
    source: ImageLike, bgr: bool = False, at_least: int | None = None, bits: int | None = None
) -> Image.Image:
    """Read an image as a `Predictor` does: upright 8-bit sRGB, with transparency over white.

    `bgr` is the channel order of an array. With `at_least`, a large JPEG is decoded at a half,
    a quarter or an eighth of its size, as long as its sides keep that many pixels. `bits` is how
    many bits count in a 16-bit image that does not say. Of several frames it reads the first.
    """
    return load_picture(source, bgr, at_least, bits, single=False)


def load_picture(
    source: ImageLike, bgr: bool, at_least: int | None, bits: int | None, single: bool
) -> Image.Image:
    """`load_image`. With `single`, a file that has further frames raises `FramesError`."""
    BitsOption(bits=bits)
    source = plain_source(source)
    if isinstance(source, np.ndarray):
        return as_srgb(_from_array(source, bgr, bits))
    with _causes():
        if isinstance(source, Image.Image):
            check_size(*source.size)
            source.load()
            return as_srgb(upright(source), bits)
        with _opened(source) as file:
            if is_dicom(file):
                image, more = next(dicom_frames(file)), True
            else:
                image, more = decode(file, at_least, bits)
            if single and more and _has_frames(file):
                raise FramesError(
                    "the file has several frames or pages: give its path to predict_video, which "
                    "ranks each, or pass load_image(file) to rank only the first"
                )
            return as_srgb(image)


def has_frames(source: ImageLike) -> bool:
    """Whether it is an animation, a run of JPEGs, or a TIFF or a DICOM file of several pages.

    An unreadable file is none of those.
    """
    with suppress(ImageError), _causes(), _opened(source) as file:
        return _has_frames(file)
    return False


def _has_frames(file: IO[bytes]) -> bool:
    file.seek(0)
    if is_dicom(file):
        return dicom_shape(file)[2] > 1
    return is_run(file) or is_animated(open_image(file))


def load_frames(
    source: ImageLike, bits: int | None, jpegs: bool = False
) -> Iterator[tuple[Image.Image, float | None]]:
    """Each frame as `load_image` reads it, with its seconds. A page has none.

    `jpegs` says that it is a run of JPEGs, whatever lies around them.
    """
    with _causes(), _opened(source) as file:
        if is_dicom(file):
            yield from ((as_srgb(image), None) for image in dicom_frames(file))
        elif jpegs or is_run(file):
            yield from _jpegs(file)
        else:
            yield from _pages(file, bits)


def _jpegs(file: IO[bytes]) -> Iterator[tuple[Image.Image, float]]:
    """As in a video, the frames after a broken one still count."""
    problem: str | None = "not a readable video: it has no JPEG in it"
    for number, each in enumerate(jpegs_in(file)):
        problem = problem if number else None
        try:
            image = load_image(each)
        except ImageError as error:
            problem = problem or f"the video is cut or damaged, at frame {number}: {error}"
        else:
            yield image, FRAME_SECONDS
    if problem:
        raise ImageError(problem)


def _pages(file: IO[bytes], bits: int | None) -> Iterator[tuple[Image.Image, float | None]]:
    image = open_image(file)
    for _ in seek_frames(image):
        image.load()
        # Browsers show a frame that states no time for a tenth of a second.
        seconds = None if image.format == "TIFF" else (image.info.get("duration") or 100) / 1000
        yield as_srgb(upright(narrowed(image, file, bits))).copy(), seconds


def image_size(source: ImageLike) -> tuple[int, int]:
    """The width and height that a plain source is stored with, without decoding it."""
    if isinstance(source, np.ndarray):
        return (*source.shape, 1, 1)[1], (*source.shape, 1)[0]
    if isinstance(source, Image.Image):
        return source.size
    with _causes(), _opened(source) as file:
        return dicom_shape(file)[:2] if is_dicom(file) else open_image(file).size


def plain_source(source: Any) -> Any:
    """An open file as its bytes, and a tensor on the CPU as an array. The rest stays as it is."""
    if isinstance(source, np.ndarray | str | bytes):
        return source
    if hasattr(source, "__dlpack_device__"):
        return _from_tensor(source)
    if isinstance(source, io.TextIOBase):
        raise ImageError("the file is open as text: open it with 'rb'")
    if not hasattr(source, "read"):
        return source
    try:
        if hasattr(source, "seekable") and source.seekable():
            source.seek(0)
        return source.read()
    except (OSError, ValueError) as error:
        raise ImageError(f"the open file cannot be read: {first_line(error)}") from error


def _from_tensor(tensor: Any) -> NDArray[Any]:
    try:
        array = np.from_dlpack(tensor)
    except (BufferError, RuntimeError, TypeError) as error:
        raise ImageError(
            f"the {type(tensor).__name__} is not a uint8 array on the CPU: {first_line(error)}"
        ) from error
    # PyTorch's own images have their channels first.
    first = array.ndim >= 3 and array.shape[-3] <= 4 < array.shape[-1]
    return np.moveaxis(array, -3, -1) if first else array


def _opened(source: Any) -> IO[bytes]:
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(source)
    if not isinstance(source, str | os.PathLike):
        raise ImageError(
            "expected a path, bytes, an open file, a PIL image or a uint8 array, "
            f"got {type(source).__name__}"
        )
    if isinstance(source, str) and _DATA_URI.match(source):
        from urllib.request import urlopen

        return io.BytesIO(urlopen(source).read())
    if isinstance(source, str) and _BASE64.fullmatch(source) and not os.path.exists(source):
        raise ImageError("no such file. If it is base64, put 'data:;base64,' in front")
    return open(source, "rb")


@contextmanager
def _causes() -> Iterator[None]:
    try:
        yield
    except ImageError:
        raise
    except MissingExtraError as error:
        raise ImageError(f"this is a HEIC image, and {error}") from error
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise ImageError(f"the image is past the limit of {MAX_PIXELS:,} pixels") from error
    except Exception as error:  # Pillow's readers raise many types on a damaged file.
        cause = getattr(error, "strerror", None)
        problem = ImageError(cause or f"the image is cut or damaged: {first_line(error)}")
        raise problem from (None if cause else error)  # The system's error quotes the whole path.


def _from_array(array: NDArray[Any], bgr: bool, bits: int | None) -> Image.Image:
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
    check_size(array.shape[1], array.shape[0])
    if array.dtype == np.uint16:
        colours, alpha = np.split(array, [3 if array.shape[2] >= 3 else 1], axis=2)
        array = np.dstack([eight_bits(colours, bits), (alpha >> 8).astype(np.uint8)])
    image = Image.fromarray(array[..., 0] if array.shape[2] == 1 else array)
    if bgr and array.shape[2] >= 3:
        blue, green, red, *others = image.split()
        image = Image.merge(image.mode, (red, green, blue, *others))
    return image
