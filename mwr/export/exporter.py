"""`export`: from a run or the authors' checkpoints to a verified bundle.

PyTorch is imported when it is called.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mwr.bundle.manifest import PRECISIONS
from mwr.compat import aliases
from mwr.data.depth import check_bits
from mwr.data.labels import ListOptions, Sample, list_options, read_list
from mwr.errors import InputError, require
from mwr.export.agreement import Agreement
from mwr.export.destination import check_destination
from mwr.export.intervals import check_enough
from mwr.files import PathLike, atomic_folder
from mwr.runtime.backends.onnxruntime.package import import_onnxruntime
from mwr.train.settings import Selection, TorchModule


@aliases(precisions="precision")
def export(
    source: PathLike,
    out: PathLike,
    *,
    local: PathLike | None = None,
    encoder: TorchModule | None = None,
    references: PathLike | None = None,
    local_references: PathLike | None = None,
    images: PathLike | None = None,
    file_column: str | None = None,
    rank_column: str | None = None,
    where: str | Sequence[str] = (),
    options: ListOptions | None = None,
    groups: str | None = None,
    max_references: int | None = None,
    gamma: str | None = None,
    candidates: int | None = None,
    scorers: int | None = None,
    seed: int | None = None,
    selection: Selection | None = None,
    precision: str | Sequence[str] = ("fp32", "fp16"),
    intervals: PathLike | None = None,
    coverage: float = 0.9,
    detector: PathLike | None = None,
    bits: int | None = None,
    device: str = "auto",
) -> list[Agreement]:
    """Turn a run's folder, or the authors' checkpoint, into the bundle `out`.

    Returns how closely each precision follows PyTorch. If one is too far, nothing is written.
    A run that trained a module of yours needs no `encoder`, since it keeps that module as ONNX.
    With one, the bundle is traced from it anew, and checked against it.
    """
    out, precisions = Path(out), [precision] if isinstance(precision, str) else list(precision)
    if not precisions or not set(precisions) <= set(PRECISIONS):
        raise InputError(f"the precisions are {', '.join(PRECISIONS)}, not {precisions}")
    options = list_options(options, images, file_column, rank_column, where)
    how: dict[str, Any] = {
        "gamma": gamma,
        "candidates": candidates,
        "scorers": scorers,
        "seed": seed,
    }
    selection = replace(selection or Selection(), **{k: v for k, v in how.items() if v is not None})
    check_bits(bits)
    require_exporter()
    from mwr.export.assembly import assemble
    from mwr.export.source import Lists, read_source
    from mwr.train.devices import torch_device

    check_destination(out)
    place = torch_device(device)
    lists = Lists(references, local_references, options, max_references, selection.seed, bits)
    with TemporaryDirectory() as crops:
        found = read_source(Path(source), local, encoder, groups, lists, Path(crops), detector)
        held: list[Sample] = []
        if intervals:
            listed = read_list(intervals, replace(options, classes=found.task.classes, where=()))
            check_enough(len(listed), coverage)
            held = found.prepare(listed)
            check_enough(len(held), coverage, no_face=len(listed) - len(held))
            _check_apart(held, found.references)
        with atomic_folder(out) as folder:
            agreements = assemble(found, folder, precisions, selection, held, coverage, place)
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
