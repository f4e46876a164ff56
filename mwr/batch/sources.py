"""Files, folders, patterns, videos and cameras, as one stream of pictures."""

import glob
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from mwr.data.images import SUFFIXES, ImageLike, Pixels, images_under, load_image
from mwr.data.preprocessing import Preprocessing
from mwr.data.video import is_stream, read_frames
from mwr.errors import ImageError, InputError
from mwr.files import PathLike


@dataclass(frozen=True)
class Item:
    source: str
    image: ImageLike | ImageError
    """An array is RGB."""
    frame: int | None = None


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
    try:
        for number, pixels in enumerate(read_frames(name)):
            yield Item(name, pixels, number)
    except ImageError as error:
        yield Item(name, error)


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
