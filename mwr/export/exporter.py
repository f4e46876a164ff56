"""`export`: from a run or the authors' checkpoints to a verified bundle."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from mwr.errors import BundleError, InputError
from mwr.export.check import Agreement, Checker
from mwr.export.intervals import calibrate, check_enough
from mwr.export.source import Source, read_source
from mwr.export.writer import Writer, write_manifest
from mwr.files import PathLike, staged_folder
from mwr.labels import ListOptions, Sample, read_list
from mwr.progress import progress
from mwr.runtime.bundle import Bundle
from mwr.runtime.manifest import MANIFEST, PRECISIONS, Manifest
from mwr.runtime.predictor import Predictor
from mwr.train.data import check_images
from mwr.train.devices import torch_device
from mwr.train.selection import Selection

log = logging.getLogger(__name__)


def export(
    source: PathLike,
    out: PathLike,
    *,
    local: PathLike | None = None,
    references: PathLike | None = None,
    local_references: PathLike | None = None,
    options: ListOptions | None = None,
    groups: str | None = None,
    max_references: int | None = None,
    selection: Selection | None = None,
    precisions: Sequence[str] = ("fp32", "fp16"),
    intervals: PathLike | None = None,
    coverage: float = 0.9,
    detector: PathLike | None = None,
    device: str = "auto",
) -> list[Agreement]:
    """Write the bundle `out`, or nothing. Returns how well it agrees with PyTorch."""
    out, options, selection = Path(out), options or ListOptions(), selection or Selection()
    if not precisions or not set(precisions) <= set(PRECISIONS):
        raise InputError(f"the precisions are {', '.join(PRECISIONS)}, not {list(precisions)}")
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
        _check_apart(held, found)
    check_images(list({s.path: s for each in (*found.references, held) for s in each}.values()))
    with TemporaryDirectory() as crops, staged_folder(out) as folder:
        if found.faces:
            from mwr.export.crops import align_lists

            found, held = align_lists(found, held, Path(source), Path(crops), detector)
        writer = Writer(found, folder, place, selection)
        manifest = writer.write([each for each in PRECISIONS if each in precisions])
        checker, bundle = Checker(writer), Bundle(folder)
        agreements = [
            each
            for variant in progress(manifest.variants, "checking the bundle")
            for each in checker.check(bundle, variant)
        ]
        if held:
            write_manifest(folder, _with_intervals(folder, manifest, held, coverage))
        _check_destination(out)
    return agreements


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


def _check_apart(held: Sequence[Sample], source: Source) -> None:
    known = {sample.path.resolve() for each in source.references for sample in each}
    if shared := [sample for sample in held if sample.path.resolve() in known]:
        raise InputError(
            f"{len(shared)} images of --intervals, from row {shared[0].row}, are also references, "
            "which would make the intervals too narrow: give images that the model has not seen"
        )


def _with_intervals(
    folder: Path, manifest: Manifest, held: Sequence[Sample], coverage: float
) -> Manifest:
    with Predictor(folder, "cpu", precision=manifest.precisions[0]) as model:
        predictions = model.predict_batch(sample.path for sample in progress(held, "intervals"))
    found = calibrate(manifest.method, predictions, [sample.rank for sample in held], coverage)
    log.info("Calibrated %.0f%% intervals on %d images", 100 * coverage, len(held))
    return replace(manifest, intervals=found)
