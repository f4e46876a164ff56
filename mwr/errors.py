"""The errors that name a cause a user can act on. Commands print them without a traceback."""

import importlib
import re
from typing import Any


class MWRError(Exception):
    """The base of every error that this package raises on purpose."""

    def __str__(self) -> str:
        return without_long_words(super().__str__())


class InputError(MWRError, ValueError):
    """An argument, a label list or a destination cannot be used."""


class ImageError(InputError):
    """One image cannot be read."""


class NoFaceError(ImageError):
    """A model of faces was given an image in which none is found."""


class WriteError(MWRError, OSError):
    """A file cannot be written, as on a full disk."""


class CheckpointError(MWRError):
    """A checkpoint or a training run cannot be read."""


class BundleError(MWRError):
    """A bundle is missing, damaged or too new, or it failed its check."""


class BackendError(MWRError):
    """A device or a backend cannot do what was asked."""


class OverloadedError(MWRError):
    """A `Batcher`'s queue is full. The same call can succeed a moment later."""


class MissingExtraError(MWRError, ImportError):
    """An optional dependency is not installed."""


def brief(text: str, most: int = 200) -> str:
    """A user's text, short enough to quote in a message."""
    return text if len(text) <= most else f"{text[:40]}...{text[-40:]}".replace("\n", " ")


def without_long_words(message: str) -> str:
    """So that no message gives back a whole image that was passed in place of a name."""
    return re.sub(r"\S{256,}", lambda word: brief(word[0]), message)


def first_line(error: BaseException) -> str:
    """The gist of another library's error."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:300]


def require(module: str, extra: str) -> Any:
    """Import an optional dependency, or name the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{module} cannot be imported ({first_line(error)}): "
            f"install the '{extra}' extra, mwr-deploy[{extra}]"
        ) from error


def is_installed(distribution: str) -> bool:
    from importlib import metadata

    return next(iter(metadata.distributions(name=distribution)), None) is not None
