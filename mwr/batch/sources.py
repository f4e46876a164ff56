"""Files, folders, patterns, videos and cameras, as one stream of inputs."""

import glob
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from mwr.bundle.manifest import Manifest
from mwr.data.images import SUFFIXES, ImageLike, Pixels, images_under
from mwr.data.video import VIDEO_SUFFIXES, is_address, is_stream, shown_name
from mwr.errors import ImageError, InputError
from mwr.files import PathLike
from mwr.runtime.probe import synthetic_images


@dataclass(frozen=True)
class Item:
    source: str
    image: ImageLike | ImageError
    """An array is RGB."""
    video: bool = False
    first_frame: int = 0
    """Where a resumed job goes on in a video."""


def expand(inputs: Iterable[PathLike]) -> Iterator[Item]:
    """An item for each file or camera. An input that names nothing gives one with its error."""
    for name in (os.fspath(each) for each in inputs):
        empty = True
        try:
            for path in _paths(name):
                empty = False
                yield Item(shown_name(path), path, is_stream(path))
        except OSError as error:
            yield Item(shown_name(name), ImageError(f"{error.filename}: {error.strerror}"))
        else:
            if empty:
                yield Item(shown_name(name), ImageError("it holds or matches no image"))


def _paths(name: str) -> Iterator[str]:
    if os.path.isdir(name):
        yield from map(str, images_under(Path(name)))
    elif os.path.lexists(name) or glob.escape(name) == name or is_address(name):
        yield name
    else:
        for match in sorted(glob.iglob(name, recursive=True)):
            if os.path.isdir(match) and "**" not in name:
                yield from _paths(match)
            elif Path(match).suffix.lower() in (*SUFFIXES, *VIDEO_SUFFIXES):
                yield match


def image_paths(inputs: Iterable[PathLike], most: int) -> list[str]:
    """The first image files of the inputs, where a bad input is an error."""
    paths = []
    for item in islice(expand(inputs), most):
        if isinstance(item.image, ImageError):
            raise InputError(f"{item.source}: {item.image}")
        paths.append(str(item.image))
    return paths


def prepared_images(
    inputs: Iterable[PathLike], manifest: Manifest, least: int, most: int
) -> tuple[Pixels, int]:
    """Those images as the encoder's input, and how many were made up to reach `least`."""
    images, prepare = [], manifest.preprocessing
    for path in image_paths(inputs, most):
        try:
            images.append(prepare(prepare.read(path)))
        except ImageError as error:
            raise ImageError(f"{path}: {error}") from error
    made_up = synthetic_images(max(1, least), prepare.size)[len(images) : least]
    return np.stack([*images, *made_up]), len(made_up)
