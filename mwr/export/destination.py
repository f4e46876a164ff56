"""Where a bundle may be written."""

from pathlib import Path

from mwr.bundle.manifest import MANIFEST
from mwr.bundle.reader import Bundle
from mwr.errors import BundleError, InputError


def check_destination(out: Path) -> None:
    """Only a bundle, and one with nothing of the user's in it, may be replaced."""
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    try:
        own = {MANIFEST, ".DS_Store", *Bundle(out).manifest.checksums}
    except BundleError as error:
        raise InputError(
            f"{out} holds something other than a bundle that this release reads: "
            "choose another --out, or remove it"
        ) from error
    if others := sorted({path.name for path in out.iterdir()} - own):
        raise InputError(f"{out} also holds {others[0]}: move that away, or choose another --out")
