"""The frames of a video file, a live source, an animation, a run of JPEGs or a file of pages."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import islice

from mwr.data.images.decoding import boxed_format
from mwr.data.images.dicom import is_dicom
from mwr.data.images.folders import SUFFIXES
from mwr.data.images.jpeg_runs import RUN_SUFFIXES
from mwr.data.images.loading import has_frames, load_frames
from mwr.data.images.pictures import Photo, Picture
from mwr.data.images.raw import RAW, is_raw
from mwr.data.video.addresses import without_secrets
from mwr.data.video.containers import holds_video, read_file
from mwr.data.video.live import Frames, is_live, read_live
from mwr.errors import ImageError, InputError, brief
from mwr.files import PathLike

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".f4v", ".mkv", ".webm", ".avi", ".divx"),
    *(".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2ts", ".m2t", ".wmv", ".asf", ".flv", ".ogv"),
    *(".mxf", *RUN_SUFFIXES),
)


@dataclass(frozen=True)
class Frame:
    number: int
    time: float
    """In seconds from the first frame."""
    picture: Picture
    page: bool = False
    """A page is a photo of its own. Its time is its number."""


def shown_name(name: str) -> str:
    """An input's name for rows and messages: with no password, and with no whole image in it."""
    shown = brief(without_secrets(name))
    return name if shown == name or os.path.lexists(name) else shown


def check_every(every: int) -> None:
    if not isinstance(every, int) or every < 1:
        raise InputError(f"every is a whole number of frames from 1, not {every}")


def is_stream(name: str) -> bool:
    """By its name or its content. A `.jpg` is taken at its word, so that it is read only once."""
    suffix = os.path.splitext(name)[1].lower()
    if is_live(name) or suffix in VIDEO_SUFFIXES:
        return True
    if not os.path.isfile(name) or not os.access(name, os.R_OK):
        return False
    if suffix in SUFFIXES:
        return suffix not in (".jpg", ".jpeg") and has_frames(name)
    if has_frames(name):
        return True
    with open(name, "rb") as file:
        if is_dicom(file) or boxed_format(file.read(64)):
            return False
    return not _is_raw(name) and _in_container(name)


def _is_raw(name: str) -> bool:
    """Canon's is built like an MP4, whose video would be the preview."""
    with suppress(OSError), open(name, "rb") as file:
        return is_raw(file, file.read(64))
    return False


def _in_container(name: str) -> bool:
    return bool(find_spec("av")) and holds_video(name)


def read_frames(
    name: str,
    every: int = 1,
    bits: int | None = None,
    camera_cert: PathLike | None = None,
    *,
    opening: float | None = None,
    stall: float | None = None,
) -> Iterator[Frame]:
    """A file that is cut, or a live source that ends, gives its frames and an `ImageError`."""
    if is_live(name):
        return _timed(read_live(name, every, camera_cert, opening, stall))
    return _from_file(name, every, bits)


def _from_file(name: str, every: int, bits: int | None) -> Iterator[Frame]:
    if not os.path.isfile(name):
        raise ImageError("No such file or directory")
    if _is_raw(name):
        raise ImageError(RAW)
    jpegs = name.lower().endswith(RUN_SUFFIXES) and not _in_container(name)
    if jpegs or has_frames(name):
        yield from islice(_from_image(name, bits, jpegs), 0, None, every)
    else:
        yield from _timed(read_file(name, every))


def _timed(frames: Frames) -> Iterator[Frame]:
    start = None
    for number, seconds, picture in frames:
        start = seconds if start is None else start
        yield Frame(number, round(seconds - start, 6), picture)


def _from_image(name: str, bits: int | None, jpegs: bool) -> Iterator[Frame]:
    start = 0.0
    for number, (image, seconds) in enumerate(load_frames(name, bits, jpegs)):
        yield Frame(number, round(start, 6), Photo(image), page=seconds is None)
        start += seconds or 1
