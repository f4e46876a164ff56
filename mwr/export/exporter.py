"""`export`: from a run or the authors' checkpoints to a verified bundle.

PyTorch is imported when it is called.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mwr.bundle.manifest import PRECISIONS
from mwr.bundle.reader import Bundle
from mwr.data.labels import ListOptions, Sample, check_images, read_list
from mwr.errors import InputError, require
from mwr.export.destination import check_destination
from mwr.export.intervals import add_intervals, check_enough
from mwr.export.options import ExportOptions
from mwr.files import PathLike, atomic_folder
from mwr.networks.options import Selection, TorchModule
from mwr.onnx_runtime import import_onnxruntime
from mwr.runtime.agreement import Agreement


def export(
    source: PathLike, out: PathLike, *, encoder: TorchModule | None = None, **keywords: Any
) -> list[Agreement]:
    """Turn a run's folder, or the authors' checkpoint, into the bundle `out`.

    Returns how closely each precision follows PyTorch. If one is too far, nothing is written.
    A run that trained a module of yours needs no `encoder`, since it keeps that module as ONNX.
    With one, the bundle is traced from it anew, and checked against it. The other keywords are
    the `ExportOptions`, the `ListOptions` and the `Selection`.
    """
    listing, selection, out = ListOptions.take(keywords), Selection.take(keywords), Path(out)
    options = ExportOptions(**keywords)
    if not options.precision:
        raise InputError("a bundle needs at least one precision")
    require_exporter()
    from mwr.export.source import read_source
    from mwr.export.verification import Verifier
    from mwr.export.writer import Writer
    from mwr.networks.devices import torch_device

    check_destination(out)
    device = torch_device(options.device)
    with TemporaryDirectory() as crops:
        found = read_source(Path(source), encoder, options, listing, selection.seed, Path(crops))
        held: list[Sample] = []
        if options.intervals:
            whole = replace(listing, classes=found.task.classes, where=())
            check_enough(len(listed := read_list(options.intervals, whole)), options.coverage)
            held = found.prepare(listed)
            check_enough(len(held), options.coverage, no_face=len(listed) - len(held))
            _check_apart(held, found.references)
        distinct = {sample.path: sample for each in (*found.references, held) for sample in each}
        check_images(list(distinct.values()), found.config.preprocessing)
        with atomic_folder(out) as folder:
            writer = Writer(found, folder, device, selection)
            writer.write([each for each in PRECISIONS if each in options.precision])
            agreements = Verifier(writer).check(Bundle(folder))
            if held:
                add_intervals(folder, held, options.coverage)
            check_destination(out)
    return agreements


def require_exporter() -> None:
    """Name the extra that export lacks, before any work is done."""
    require("torch", "train")
    require("onnxscript", "train")
    import_onnxruntime()


def _check_apart(held: Sequence[Sample], references: list[list[Sample]]) -> None:
    known = {sample.path.resolve() for each in references for sample in each}
    if shared := [sample for sample in held if sample.path.resolve() in known]:
        raise InputError(
            f"{len(shared)} images of --intervals, from row {shared[0].row}, are also references, "
            "which would make the intervals too narrow: give images that the model has not seen"
        )
