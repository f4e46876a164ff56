"""The images among the files of a folder or a pattern."""

import logging
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from mwr.data.images.loading import image_size
from mwr.errors import ImageError

log = logging.getLogger(__name__)

SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".tif", ".tiff", ".bmp"),
    *(".gif", ".ppm", ".pgm", ".heic", ".heif", ".hif", ".avif", ".avifs", ".jp2", ".j2k"),
)
"""A file with one of these is an image, and an error if it cannot be read."""


def images_under(folder: Path) -> Iterator[Path]:
    """The images at any depth, in name order, without hidden files and folders."""

    def fail(error: OSError) -> None:
        raise error

    def files() -> Iterator[str]:
        for root, folders, names in os.walk(folder, onerror=fail):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            yield from (os.path.join(root, n) for n in sorted(names) if not n.startswith("."))

    return map(Path, images_among(files(), str(folder)))


def images_among(
    files: Iterable[str], origin: str, suffixes: Collection[str] = SUFFIXES
) -> Iterator[str]:
    """By its suffix, or else by its content. The log says how many were passed over."""
    count, first = 0, ""
    for file in files:
        if os.path.splitext(file)[1].lower() in suffixes or _is_image(file):
            yield file
        else:
            count, first = count + 1, first or os.path.basename(file)
    if count:
        what = f"{count} files, such as {first}" if count > 1 else f"1 file, {first}"
        log.warning("%s: passed over %s: not in an image format that can be read", origin, what)


def _is_image(file: str) -> bool:
    try:
        return os.path.isfile(file) and bool(image_size(file))
    except ImageError:
        return False
