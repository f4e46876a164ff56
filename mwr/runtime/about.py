"""`info`: what a bundle holds, and which backends work here."""

import platform
from dataclasses import asdict
from typing import Any

from mwr.errors import MWRError
from mwr.files import PathLike
from mwr.runtime.backends.registry import BACKENDS, Entry
from mwr.runtime.bundle import Bundle
from mwr.runtime.options import RuntimeOptions
from mwr.version import __version__


def info(bundle: PathLike | None = None) -> dict[str, Any]:
    """Every file of the bundle is held to its checksum."""
    about: dict[str, Any] = {"mwr-deploy": __version__, "python": platform.python_version()}
    if bundle:
        about["bundle"] = _describe(Bundle(bundle))
    about["backends"] = [_try(entry) for entry in BACKENDS]
    return about


def _describe(bundle: Bundle) -> dict[str, Any]:
    bundle.verify()
    manifest = bundle.manifest
    method, variant = manifest.method, manifest.variants[0]
    return {
        "format_version": manifest.format_version,
        "ranks": method.ranks,
        "classes": manifest.classes,
        "groups": [regressor.group for regressor in method.regressors[1:]],
        "windows": sum(len(regressor.windows) for regressor in method.regressors),
        "encoders": len(variant.encoders),
        "references": len(bundle.arrays(variant)["ranks"]),
        "precisions": manifest.precisions,
        "interval_coverage": manifest.intervals and manifest.intervals.coverage,
        "megabytes": sum(bundle.file(name).stat().st_size for name in manifest.checksums) / 1e6,
        "preprocessing": asdict(manifest.preprocessing),
        "provenance": manifest.provenance,
    }


def _try(entry: Entry) -> dict[str, Any]:
    row = {"backend": entry.name, "device": entry.device}
    try:
        detail = entry.load().describe(entry.name, RuntimeOptions())
    except MWRError as error:
        return row | {"works": False, "detail": str(error)}
    return row | {"works": True, "detail": detail}
