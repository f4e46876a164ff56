"""DICOM files as a viewer shows them. Only the pixels leave this module."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mwr.data.images.decoding import check_size
from mwr.errors import ImageError, MissingExtraError, require

# Older files lack the 128 bytes and the mark. They begin with a tag of group 2 or 8, and then have
# its type or its length.
_START = re.compile(rb"(?s).{128}DICM|[\2\x08]\0[\0-\x20]\0(?:UL|UI|CS|OB|.\0\0\0)")
_META_AT, _MOST_INFLATED = 132, 256 << 20


def is_dicom(file: IO[bytes]) -> bool:
    start = file.read(_META_AT)
    file.seek(0)
    return bool(_START.match(start))


def dicom_shape(file: IO[bytes]) -> tuple[int, int, int]:
    """Its width, its height and its number of frames, from the header."""
    with _own_words() as pydicom:
        data = _read(pydicom, file, stop_before_pixels=True)
        return data.Columns, data.Rows, _count(data)


def dicom_frames(file: IO[bytes]) -> Iterator[Image.Image]:
    with _own_words() as pydicom:
        data = _read(pydicom, file)
        for number in range(_count(data)):
            stored = _stored(pydicom.pixels, data, number)
            if data.PhotometricInterpretation.startswith("MONOCHROME"):
                shown = _grey(pydicom.pixels, stored, data, number)
            elif data.PhotometricInterpretation == "PALETTE COLOR":
                colours = pydicom.pixels.apply_color_lut(stored, data)
                shown = colours / (255 if colours.max() < 256 else 65535)
            else:
                shown = stored / np.float32(2**data.BitsStored - 1)
            image = Image.fromarray((255 * shown.clip(0, 1) + 0.5).astype(np.uint8))
            image.info["icc_profile"] = data.get("ICCProfile")
            yield image


@contextmanager
def _own_words() -> Iterator[Any]:
    """pydicom's errors quote the file's values, which can be a patient's."""
    try:
        yield require("pydicom", "dicom")
    except ImageError:
        raise
    except MissingExtraError as error:
        raise ImageError(f"this is a DICOM file, and {error}") from error
    except Exception:
        raise ImageError("the DICOM file is cut or damaged") from None


def _read(pydicom: Any, file: IO[bytes], **options: bool) -> Any:
    _check_inflation(pydicom, file)
    data = pydicom.dcmread(file, force=True, **options)
    if not data.get("Rows"):
        raise ImageError("the DICOM file holds no picture, or is cut before it")
    check_size(data.Columns, data.Rows)
    if not data.file_meta.get("TransferSyntaxUID"):
        plain = pydicom.uid.ExplicitVRLittleEndian, pydicom.uid.ImplicitVRLittleEndian
        data.file_meta.TransferSyntaxUID = plain[data.original_encoding[0]]
    return data


def _check_inflation(pydicom: Any, file: IO[bytes]) -> None:
    """pydicom inflates a deflated file whole, even for its header, and a small one can be huge."""
    pydicom.filereader.read_preamble(file, force=True)
    meta = pydicom.filereader.read_dataset(
        file, False, True, stop_when=lambda tag, *_: tag.group != 2
    )
    if meta.get("TransferSyntaxUID") == pydicom.uid.DeflatedExplicitVRLittleEndian:
        inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while block := file.read(1 << 14):
            if (size := size + len(inflater.decompress(block))) > _MOST_INFLATED:
                raise ImageError(f"the DICOM file inflates past {_MOST_INFLATED >> 20} MB")
    file.seek(0)


def _count(data: Any) -> int:
    return max(1, int(data.get("NumberOfFrames") or 1))


def _stored(pixels: Any, data: Any, frame: int) -> Any:
    """Colours come as RGB."""
    try:
        return pixels.pixel_array(data, index=frame)
    except RuntimeError:  # No decoder takes its compression.
        syntax = data.file_meta.TransferSyntaxUID
        name = syntax.name if syntax.keyword else "a maker's own"
        raise ImageError(
            f"the DICOM file's compression cannot be decoded ({name}): unless the file is damaged, "
            "install pylibjpeg[all], or save it uncompressed"
        ) from None


def _grey(pixels: Any, stored: NDArray[Any], data: Any, frame: int) -> NDArray[Any]:
    """From 0 for black to 1 for white: rescaled, then through its first table or window."""
    rescale, voi = (
        _of_frame(data, frame, name)
        for name in ("PixelValueTransformationSequence", "FrameVOILUTSequence")
    )
    values = pixels.apply_modality_lut(stored, rescale).astype(np.float32)
    if tables := voi.get("VOILUTSequence"):
        entries = pixels.apply_voi(values.round().astype(np.int32), voi)
        shown = entries / np.float32(2 ** tables[0].LUTDescriptor[2] - 1)
    elif voi.get("WindowCenter") is not None and np.ravel(voi.get("WindowWidth") or 0)[0] > 0:
        shown = _windowed(values, voi)
    else:
        ends = pixels.apply_modality_lut(_span(stored, data), rescale).astype(np.float32)
        shown = (values - ends.min()) / (np.ptp(ends) or 1)
    # The second only repeats the first, where a file has both.
    inverse = data.PhotometricInterpretation == "MONOCHROME1"
    result: NDArray[Any] = (
        1 - shown if inverse or data.get("PresentationLUTShape") == "INVERSE" else shown
    )
    return result


def _of_frame(data: Any, frame: int, name: str) -> Any:
    """What has that frame's settings. An enhanced file keeps them in groups."""
    own = data.get("PerFrameFunctionalGroupsSequence", [])[frame : frame + 1]
    groups = (*own, *data.get("SharedFunctionalGroupsSequence", []))
    return next((group[name][0] for group in groups if group.get(name)), data)


def _windowed(values: NDArray[Any], voi: Any) -> Any:
    """PS3.3 C.11.2. pydicom's own function scales to a range that it does not tell."""
    centre, width = (float(np.ravel(each)[0]) for each in (voi.WindowCenter, voi.WindowWidth))
    if voi.get("VOILUTFunction") == "SIGMOID":
        return 0.5 + np.tanh(2 * (values - centre) / width) / 2
    if voi.get("VOILUTFunction") != "LINEAR_EXACT" and width > 1:
        centre, width = centre - 0.5, width - 1
    return (values - centre) / width + 0.5


def _span(stored: NDArray[Any], data: Any) -> Any:
    """For want of a window: all that its bits can hold, unless it fills under half of that."""
    used = np.array([stored.min(), stored.max()], np.float64)
    if stored.dtype.kind == "f":
        return used
    levels = 2**data.BitsStored
    whole = np.array([0, levels - 1]) - levels // 2 * data.PixelRepresentation
    return whole if levels <= 256 or 2 * np.ptp(used) > levels else used.astype(np.int64)
