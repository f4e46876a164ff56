"""Files, folders, patterns, videos and cameras, as one stream of pictures."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

from mwr.errors import ImageError, InputError
from mwr.files import PathLike
from mwr.images import SUFFIXES, ImageLike, Pixels, images_under, load_image
from mwr.preprocessing import Preprocessing

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv")
_CAMERA = re.compile(r"camera:(\d{1,4})")


@dataclass(frozen=True)
class Item:
    source: str
    image: ImageLike | ImageError
    """An array is RGB."""
    frame: int | None = None


def is_camera(name: str) -> bool:
    return bool(_CAMERA.fullmatch(name))


def is_stream(name: str) -> bool:
    return is_camera(name) or name.lower().endswith(VIDEO_SUFFIXES)


def expand(inputs: Iterable[PathLike]) -> Iterator[Item]:
    """An item for each file or camera. An input that names nothing gives one with its error."""
    for name in (os.fspath(each) for each in inputs):
        empty = True
        try:
            for path in _paths(name):
                empty = False
                yield Item(path, path)
        except OSError as error:
            yield Item(name, ImageError(f"{error.filename}: {error.strerror}"))
        else:
            if empty:
                yield Item(name, ImageError("it holds or matches no image"))


def _paths(name: str) -> Iterator[str]:
    if os.path.isdir(name):
        yield from map(str, images_under(Path(name)))
    elif os.path.lexists(name) or glob.escape(name) == name:
        yield name
    else:
        for match in sorted(glob.iglob(name, recursive=True)):
            if os.path.isdir(match) and "**" not in name:
                yield from _paths(match)
            elif Path(match).suffix.lower() in SUFFIXES or is_stream(match):
                yield match


def with_frames(items: Iterable[Item]) -> Iterator[Item]:
    """The same items, with each video and camera replaced by its frames."""
    for item in items:
        if isinstance(item.image, str) and is_stream(item.image):
            yield from _frames(item.image)
        else:
            yield item


def _frames(name: str) -> Iterator[Item]:
    import cv2

    camera = _CAMERA.fullmatch(name)
    if not camera and not os.path.isfile(name):
        yield Item(name, ImageError("No such file or directory"))
        return
    # Absolute, so that OpenCV cannot take the name for a URL.
    capture = cv2.VideoCapture(int(camera[1]) if camera else os.path.abspath(name))
    try:
        for number in count():
            found, pixels = capture.read()
            if not found:
                break
            yield Item(name, cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB), number)
        # Some containers only estimate their length.
        promised = capture.get(cv2.CAP_PROP_FRAME_COUNT)
        if not number:
            cause = "no such camera, or it is in use" if camera else "not a readable video"
            yield Item(name, ImageError(cause))
        elif number < 0.9 * promised - 2:
            yield Item(name, ImageError(f"the video is cut: {number} of {promised:.0f} frames"))
    finally:
        capture.release()


def image_paths(inputs: Iterable[PathLike], most: int) -> list[str]:
    """The first image files of the inputs, where a bad input is an error."""
    paths = []
    for item in islice(expand(inputs), most):
        if isinstance(item.image, ImageError):
            raise InputError(f"{item.source}: {item.image}")
        paths.append(item.source)
    return paths


def prepared_images(
    inputs: Iterable[PathLike], preprocessing: Preprocessing, most: int
) -> list[Pixels]:
    """Those images as the encoder's input."""
    images = []
    for path in image_paths(inputs, most):
        try:
            images.append(preprocessing(load_image(path)))
        except ImageError as error:
            raise ImageError(f"{path}: {error}") from error
    return images
