"""`info`: what a bundle holds, and which backends work here."""

import platform
from typing import Any

from mwr.bundle.info import bundle_info
from mwr.bundle.reader import Bundle
from mwr.errors import MWRError
from mwr.files import PathLike
from mwr.runtime.backends.options import RuntimeOptions
from mwr.runtime.backends.registry import BACKENDS, Entry
from mwr.version import __version__


def info(bundle: PathLike | None = None) -> dict[str, Any]:
    """Say which backends work on this machine and, given a bundle, what it holds.

    Returns what `mwr info --format json` prints. A bundle with a damaged file is an error.
    """
    found: dict[str, Any] = {"mwr-deploy": __version__, "python": platform.python_version()}
    if bundle:
        found["bundle"] = bundle_info(Bundle(bundle))
    found["backends"] = [_try(entry) for entry in BACKENDS]
    return found


def _try(entry: Entry) -> dict[str, Any]:
    row = {"backend": entry.name, "device": entry.device}
    try:
        detail = entry.load().describe(entry.name, RuntimeOptions())
    except MWRError as error:
        return row | {"works": False, "detail": str(error)}
    return row | {"works": True, "detail": detail}
