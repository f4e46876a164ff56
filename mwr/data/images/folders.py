"""The images among the files of a folder or a pattern."""

import logging
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from mwr.data.images.loading import image_size
from mwr.data.images.raw import RAW
from mwr.errors import ImageError, MissingExtraError

log = logging.getLogger(__name__)

SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".tif", ".tiff", ".bmp"),
    *(".gif", ".ppm", ".pgm", ".heic", ".heif", ".hif", ".avif", ".avifs", ".jp2", ".j2k"),
    *(".dcm", ".dicom"),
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
    """By its suffix, or else by its content. The log says how many were passed over, and why."""
    counts, firsts = Counter[str](), dict[str, str]()
    for file in files:
        if os.path.splitext(file)[1].lower() in suffixes or not (why := _why_not(file)):
            yield file
        else:
            counts[why] += 1
            firsts.setdefault(why, os.path.basename(file))
    for why, count in counts.items():
        what = f"{count} files, such as" if count > 1 else "1 file,"
        log.warning("%s: passed over %s %s: %s", origin, what, firsts[why], why)


def _why_not(file: str) -> str | None:
    """None for an image. Only a cause that its owner can remove is told apart."""
    try:
        if os.path.isfile(file) and image_size(file):
            return None
    except ImageError as error:
        if str(error) == RAW or isinstance(error.__cause__, MissingExtraError):
            return str(error)
    return "not in an image format that can be read"
