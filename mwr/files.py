"""Checksums, and writes that leave either the whole result or nothing."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

PathLike = str | os.PathLike[str]


def checksum(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("mwr-deploy", appauthor=False)


def _beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name[:64]}.{uuid.uuid4().hex[:8]}.partial")


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """A scratch name that becomes `path` if the block succeeds."""
    scratch = _beside(path)
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """A scratch folder that replaces `path` if the block succeeds."""
    path = path.resolve()
    scratch, previous = _beside(path), _beside(path)
    scratch.mkdir()
    try:
        yield scratch
        if path.exists():
            path.rename(previous)
        scratch.rename(path)
    finally:
        if previous.exists() and not path.exists():
            previous.rename(path)
        shutil.rmtree(scratch, ignore_errors=True)
        shutil.rmtree(previous, ignore_errors=True)


def write_json(path: Path, record: object) -> None:
    """By way of `json`, which can also write a file name that is not valid Unicode."""
    plain = msgspec.to_builtins(record, enc_hook=lambda number: number.item())  # NumPy's scalars.
    with atomic_file(path) as scratch:
        scratch.write_text(json.dumps(plain, indent=1) + "\n", encoding="ascii")
