"""Files, folders, patterns, videos and cameras, as one stream of inputs."""

import glob
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from mwr.bundle.manifest import Manifest
from mwr.bundle.subject import FACES
from mwr.data.images.folders import SUFFIXES, images_among, images_under
from mwr.data.images.loading import ImageLike, Pixels
from mwr.data.video.live import is_address
from mwr.data.video.reading import VIDEO_SUFFIXES, is_stream, shown_name
from mwr.errors import ImageError, InputError
from mwr.faces.detection import FaceFinder
from mwr.files import PathLike
from mwr.runtime.backends.probe import synthetic_images
from mwr.runtime.crops import Cropper


@dataclass(frozen=True)
class Item:
    source: str
    image: ImageLike | ImageError = field(repr=False)
    """An array is RGB. An address has its password."""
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
    elif not _is_pattern(name):
        yield name
    else:
        matches = sorted(glob.iglob(name, recursive=True))
        # A pattern with ** matches the files in its folders itself.
        folders = {match for match in matches if os.path.isdir(match)}
        files = (match for match in matches if match not in folders)
        wanted = set(images_among(files, name, (*SUFFIXES, *VIDEO_SUFFIXES)))
        for match in matches:
            if match in wanted or (match in folders and "**" not in name):
                yield from _paths(match)


def takes_jpegs_in(name: str, folder: Path) -> bool:
    """Whether an input could come to name a new JPEG in that folder."""
    if os.path.isdir(name):
        return folder.resolve().is_relative_to(Path(name).resolve())
    suffix = os.path.splitext(name)[1]
    if not _is_pattern(name) or not fnmatch(".jpg", suffix or "*"):
        return False
    wanted, parts = Path(name).resolve().parts, folder.resolve().parts
    for pattern, part in zip(wanted, parts, strict=False):
        if pattern == "**":
            return True
        if pattern != part and not fnmatch(part, pattern):
            return False
    return len([each for each in wanted[len(parts) :] if each != "**"]) <= 1


def _is_pattern(name: str) -> bool:
    return not (os.path.lexists(name) or glob.escape(name) == name or is_address(name))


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
    """Those images as the encoder's input, and how many were made up to reach `least`.

    A model of faces gets the largest face. Runs can be compared on an image with none too.
    """
    whole = cropper = Cropper(manifest.preprocessing)
    if (paths := image_paths(inputs, most)) and manifest.subject == FACES:
        cropper = Cropper(manifest.preprocessing, cache(FaceFinder), True, keep_crops=True)
    images: list[Any] = []
    for path in paths:
        if isinstance(crops := cropper(path) or whole(path), ImageError):
            raise ImageError(f"{shown_name(path)}: {crops}")
        images.append(crops[0].pixels)
    made_up = synthetic_images(max(1, least), manifest.preprocessing.size)[len(images) : least]
    return np.stack([*images, *made_up]), len(made_up)
