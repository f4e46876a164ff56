"""JPEGs in a row, as small cameras save them, and as a stream over HTTP has them."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import IO

from PIL import Image

RUN_SUFFIXES = (".mjpeg", ".mjpg")
FRAME_SECONDS = 1 / 25
"""The file states no rate. This is what players assume."""
JPEG_START, JPEG_END = b"\xff\xd8\xff", b"\xff\xd9"

_BLOCK, _SCAN, _FILL = 1 << 16, 0xDA, 0xFF
# Padding, or the lines between the parts of a stream. A phone's trailer has other bytes.
_BETWEEN = re.compile(rb"[\0\xff\s -~]*")
# In XMP, Google's cameras list what they append: the unblurred photo, its depth, or a clip.
_APPENDED = b"Container:Directory"


def jpegs_in(file: IO[bytes]) -> Iterator[bytes]:
    """Each one, with whatever lies between it and the next."""
    start = _next_start(file, 0)
    while start is not None:
        end = _next_start(file, _after_header(file, start))
        file.seek(start)
        yield file.read(-1 if end is None else end - start)
        start = end


def is_run(file: IO[bytes]) -> bool:
    """Not so a photo that carries a preview, a depth map, a second view or a clip after its end."""
    file.seek(0)
    before, found, _ = file.read(1024).partition(JPEG_START)
    if not found or not _BETWEEN.fullmatch(before):
        return False
    with suppress(OSError, ValueError):  # There is no second one, or it only begins like one.
        head, following = islice(jpegs_in(file), 2)
        first, second = (Image.open(io.BytesIO(e), formats=["JPEG"]) for e in (head, following))
        between = head[_after_header(io.BytesIO(head), 0) :].partition(JPEG_END)[2]
        return (
            bool(_BETWEEN.fullmatch(between))
            and "mp" not in first.info
            and _APPENDED not in first.info.get("xmp", b"")
            and second.mode == first.mode
            and 2 * second.width * second.height > first.width * first.height
        )
    return False


def may_follow(file: IO[bytes], block: int) -> bool:
    """Whether a JPEG or padding is near where a decoder, which reads such blocks, has stopped.

    So an ordinary photo is not read a second time.
    """
    file.seek(max(1, file.tell() - block))
    near = file.read(block + _BLOCK)
    return JPEG_START in near or not near[-8:].strip(b"\0\xff")


def _after_header(file: IO[bytes], start: int) -> int:
    """A header can hold a thumbnail, which is no frame."""
    file.seek(at := start + 2)
    while len(segment := file.read(4)) == 4 and segment[0] == _FILL and segment[1] != _SCAN:
        file.seek(at := at + (1 if segment[1] == _FILL else 2 + int.from_bytes(segment[2:], "big")))
    return at


def _next_start(file: IO[bytes], at: int) -> int | None:
    file.seek(at)
    while (found := (block := file.read(_BLOCK)).find(JPEG_START)) < 0:
        if len(block) < _BLOCK:
            return None
        at = file.seek(1 - len(JPEG_START), os.SEEK_CUR)
    return at + found
