"""Where a bundle may be written."""

from pathlib import Path
from typing import Any

from mwr.bundle.manifest import MANIFEST
from mwr.bundle.reader import Bundle
from mwr.errors import BundleError, InputError


def check_destination(out: Path, provenance: dict[str, Any] | None = None) -> None:
    """Only a bundle, and one with nothing of the user's in it, may be replaced.

    Given the new one's `provenance`, it must also come from the same list or the same checkpoint.
    """
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    try:
        manifest = Bundle(out).manifest
    except BundleError as error:
        raise InputError(
            f"{out} holds something other than a bundle that this release reads: "
            "choose another --out, or remove it"
        ) from error
    own = {MANIFEST, ".DS_Store", *manifest.checksums}
    if others := sorted({path.name for path in out.iterdir()} - own):
        raise InputError(f"{out} also holds {others[0]}: move that away, or choose another --out")
    if provenance is not None and _origins(provenance).isdisjoint(_origins(manifest.provenance)):
        raise InputError(f"{out} holds another model: choose another --out, or add --overwrite")


def _origins(provenance: dict[str, Any]) -> set[str]:
    data = provenance.get("data", {})
    lists = (data[key] for key in ("digest", "rows") if key in data)
    return {*lists, *provenance.get("checkpoints", {}).values()}
