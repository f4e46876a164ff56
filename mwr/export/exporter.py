"""`export`: from a run or the authors' checkpoints to a verified bundle.

PyTorch is imported when it is called.
"""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mwr.bundle.installed import locate
from mwr.bundle.manifest import is_bundle
from mwr.bundle.thin.completing import open_whole
from mwr.data.lists.samples import ListOptions
from mwr.errors import BundleError, require
from mwr.export.destination import check_destination
from mwr.export.options import ExportOptions
from mwr.files import PathLike, atomic_folder, locked
from mwr.networks.options import Selection, TorchModule
from mwr.onnx_runtime import import_onnxruntime
from mwr.runtime.agreement import Agreement

log = logging.getLogger(__name__)


def export(
    source: PathLike, out: PathLike, *, encoder: TorchModule | None = None, **keywords: Any
) -> list[Agreement]:
    """Turn a run's folder, or the authors' checkpoint, into the bundle `out`.

    Given a bundle, it adds the precisions that are named, and needs no PyTorch.
    Returns how closely each precision follows PyTorch, or that bundle. One that is too far is left
    out. If it was asked for by name, a `BundleError` says so once the rest is written.
    A run that trained a module of yours needs no `encoder`, since it keeps that module as ONNX.
    With one, the bundle is traced from it anew, and checked against it. The other keywords are
    the `ExportOptions`, the `ListOptions` and the `Selection`.
    """
    listing, selection, out = ListOptions.take(keywords), Selection.take(keywords), Path(out)
    options, path = ExportOptions(**keywords), locate(source)
    if not is_bundle(path):
        require_exporter()
    require("onnx", "pack")
    import_onnxruntime()

    def check(provenance: dict[str, Any]) -> None:
        check_destination(out, None if options.overwrite else provenance)

    check_destination(out)
    with (
        options.limited(),
        locked(out),
        TemporaryDirectory() as crops,
        atomic_folder(out) as folder,
    ):
        if is_bundle(path):
            from mwr.export.precision.adding import extend

            check(provenance := (bundle := open_whole(path)).manifest.provenance)
            result = extend(bundle, folder, options, listing, Path(crops))
        else:
            from mwr.export.weights.source import read_source
            from mwr.export.weights.steps import from_weights

            found = read_source(path, encoder, options, listing, selection.seed, Path(crops))
            check(provenance := found.provenance)
            result = from_weights(found, folder, options, listing, selection)
        check(provenance)
    if result.failures and options.precision:
        raise BundleError(f"{out} was written, but {'; '.join(result.failures)}")
    for failure in result.failures:
        log.warning("%s", failure)
    return result.agreements


def require_exporter() -> None:
    """Name the extra that export lacks, before any work is done."""
    require("torch", "train")
    require("onnxscript", "train")
    import_onnxruntime()
