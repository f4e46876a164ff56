"""`export`: from a run or the authors' checkpoints to a verified bundle.

PyTorch is imported when it is called.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mwr.bundle.manifest import MANIFEST, PRECISIONS
from mwr.bundle.reader import Bundle
from mwr.compat import aliases
from mwr.data.labels import ListOptions, Sample, list_options, read_list
from mwr.errors import BundleError, InputError, require
from mwr.export.agreement import Agreement
from mwr.export.intervals import check_enough
from mwr.files import PathLike, atomic_folder
from mwr.runtime.backends.onnxruntime.package import import_onnxruntime
from mwr.train.settings import Selection


@aliases(precisions="precision")
def export(
    source: PathLike,
    out: PathLike,
    *,
    local: PathLike | None = None,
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
    device: str = "auto",
) -> list[Agreement]:
    """Turn a run's folder, or the authors' checkpoint, into the bundle `out`.

    Returns how closely each precision follows PyTorch. If one is too far, nothing is written.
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
    require_exporter()
    from mwr.export.assembly import assemble
    from mwr.export.source import read_source
    from mwr.train.devices import torch_device

    _check_destination(out)
    place = torch_device(device)
    found = read_source(
        Path(source),
        local,
        references,
        local_references,
        options,
        groups,
        max_references,
        selection.seed,
    )
    held: list[Sample] = []
    if intervals:
        held = read_list(intervals, replace(options, classes=found.task.classes, where=()))
        check_enough(len(held), coverage)
        _check_apart(held, found.references)
    with atomic_folder(out) as folder:
        agreements = assemble(found, folder, precisions, selection, held, coverage, detector, place)
        _check_destination(out)
    return agreements


def require_exporter() -> None:
    """Name the extra that export lacks, before any work is done."""
    require("torch", "train")
    require("onnxscript", "train")
    import_onnxruntime()


def _check_destination(out: Path) -> None:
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


def _check_apart(held: Sequence[Sample], references: list[list[Sample]]) -> None:
    known = {sample.path.resolve() for each in references for sample in each}
    if shared := [sample for sample in held if sample.path.resolve() in known]:
        raise InputError(
            f"{len(shared)} images of --intervals, from row {shared[0].row}, are also references, "
            "which would make the intervals too narrow: give images that the model has not seen"
        )
