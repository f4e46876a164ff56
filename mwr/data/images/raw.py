"""Telling a camera's RAW photo by its content. Other readers take its thumbnail for the picture."""

import os
import re
from contextlib import suppress
from typing import IO

from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import PREFIXES, ImageFileDirectory_v2

RAW = "this is a camera's RAW photo: export it as JPEG, PNG or TIFF"

_START = re.compile(
    rb"""(?sx) IIR[OS] | MMOR  # Olympus
    | IIU\0  # Panasonic and Leica
    | FUJIFILM | FOVb | \0MRM  # Fujifilm, Sigma and Minolta
    | .{4}ftypcrx | II\*\0.{4}CR | II.{4}HEAPCCDR  # Canon
    | II\*\0.{4}IIII  # Phase One
    """
)
_SUFFIXES = (
    *(".dng", ".nef", ".nrw", ".cr2", ".arw", ".sr2", ".srf", ".pef", ".srw", ".rwl", ".3fr"),
    *(".fff", ".iiq", ".erf", ".mef", ".mos", ".kdc", ".dcr", ".gpr"),
)
_REDUCED, _COLOUR_FILTERS, _LINEAR_RAW = 1, 32803, 34892


def is_raw(file: IO[bytes], start: bytes) -> bool:
    """`start` is the file's first bytes. Most makers write a TIFF, with the sensor's data below
    its first picture.
    """
    if _START.match(start):
        return True
    if start[:4] not in PREFIXES:
        return False
    if os.path.splitext(str(getattr(file, "name", "")))[1].lower() in _SUFFIXES:
        return True
    with suppress(Exception):  # A damaged TIFF is for its reader to report.
        tags = read_tags(file, start)
        if Tag.DNGVersion in tags or _of_a_sensor(tags):
            return True
        if below := tags.get(Tag.SubIFDs):
            thumbnail = tags.get(Tag.NewSubfileType, 0) & _REDUCED or Tag.ImageWidth not in tags
            return bool(thumbnail) or any(
                _of_a_sensor(read_tags(file, start, at)) for at in below[:8]
            )
    return False


def read_tags(file: IO[bytes], start: bytes, at: int | None = None) -> ImageFileDirectory_v2:
    """Those of a TIFF's first picture, or of the one at that place."""
    tags = ImageFileDirectory_v2(start[: 16 if start[2:3] == b"+" else 8])
    file.seek(at or tags.next)
    tags.load(file)
    return tags


def _of_a_sensor(tags: ImageFileDirectory_v2) -> bool:
    kind = tags.get(Tag.PhotometricInterpretation)
    return kind in (_COLOUR_FILTERS, _LINEAR_RAW) or Tag.CFARepeatPatternDim in tags
