"""Checksums, and writes that leave the whole result or nothing, one command at a time."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import cast

import msgspec

from mwr.errors import InputError, WriteError, first_line

PathLike = str | os.PathLike[str]
DIGEST = "sha256:"
_PARTIAL, _LOCK, _PREVIOUS = ".partial", "lock", "previous"
_LONGEST_NAME = 200


def checksum(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def digest(path: Path) -> str:
    """Stands for a file where its name must not."""
    return f"{DIGEST}{checksum(path)[:16]}"


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("mwr-deploy", appauthor=False)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """The system's error for a full disk names no file, and others name a scratch file."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        if isinstance(error, WriteError):
            if _PARTIAL not in str(error):
                raise
            error = cast(OSError, error.__cause__)  # Of a file inside a folder that is written.
        if error.filename and _PARTIAL not in str(error.filename):
            raise
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else first_line(error)
        raise WriteError(f"{path} cannot be written: {cause}") from error


def beside(path: Path, ending: str) -> Path:
    """A hidden name that belongs to `path`."""
    path, name = path.resolve(), path.resolve().name
    if len(os.fsencode(name)) > _LONGEST_NAME:
        name = hashlib.sha256(os.fsencode(name)).hexdigest()[:16]
    return path.with_name(f".{name}{ending}")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Refuse a second command that would write there. The system frees a killed one's lock."""
    from filelock import FileLock, Timeout

    lock = FileLock(beside(path, ".lock"), timeout=0, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"another command is writing {path}: wait, or choose another") from None
    except OSError as error:
        raise WriteError(f"{path} cannot be written: {error.strerror}") from error
    try:
        yield
    finally:
        with suppress(OSError):  # Windows removes it itself, on release.
            os.unlink(lock.lock_file)
        lock.release()


@contextmanager
def scratch_folder(path: Path) -> Iterator[Path]:
    """A folder beside `path`, which is locked while it lasts. Any that is not was left by a
    killed command, and is cleared.
    """
    from filelock import FileLock

    folder = beside(path, f".{uuid.uuid4().hex[:8]}{_PARTIAL}")
    for left in folder.parent.glob(f".*.{'[0-9a-f]' * 8}{_PARTIAL}"):
        with suppress(OSError):  # A lock that is held raises one.
            if not left.is_dir():
                left.unlink()
                continue
            with FileLock(left / _LOCK, timeout=0):
                _restore(left)
            shutil.rmtree(left)
    try:
        with writing(path), FileLock(folder / _LOCK, thread_local=False):
            yield folder
    finally:
        _restore(folder)
        shutil.rmtree(folder, ignore_errors=True)


def _restore(scratch: Path) -> None:
    """Put back a folder that was moved aside for one that never took its place."""
    for previous in (scratch / _PREVIOUS).glob("*"):
        if not (scratch.parent / previous.name).exists():
            previous.rename(scratch.parent / previous.name)


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """A scratch name that becomes `path` if the block succeeds."""
    with scratch_folder(path) as folder:
        yield (scratch := folder / f"new{path.suffix[:16]}")
        scratch.replace(path.resolve())


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """A scratch folder that replaces `path` if the block succeeds."""
    real = path.resolve()
    with scratch_folder(path) as folder:
        for name in ("new", _PREVIOUS):
            (folder / name).mkdir()
        yield folder / "new"
        if real.exists():
            real.rename(folder / _PREVIOUS / real.name)
        (folder / "new").rename(real)


def write_json(path: Path, record: object) -> None:
    """By way of `json`, which can also write a file name that is not valid Unicode."""
    plain = msgspec.to_builtins(record, enc_hook=lambda number: number.item())  # NumPy's scalars.
    with atomic_file(path) as scratch:
        scratch.write_text(json.dumps(plain, indent=1) + "\n", encoding="ascii")
