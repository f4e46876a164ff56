"""The steps of an export, in order: align faces, write, verify, and calibrate the intervals."""

import logging
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from msgspec import structs

from mwr.bundle.manifest import PRECISIONS, Manifest, write_manifest
from mwr.bundle.reader import Bundle
from mwr.data.labels import Sample
from mwr.export.agreement import Agreement
from mwr.export.crops import align_lists
from mwr.export.intervals import calibrate
from mwr.export.source import Source
from mwr.export.verification import Verifier
from mwr.export.writer import Writer
from mwr.files import PathLike
from mwr.progress import progress
from mwr.runtime.predictor import Predictor
from mwr.train.data import check_images
from mwr.train.settings import Selection

log = logging.getLogger(__name__)


def assemble(
    source: Source,
    folder: Path,
    precisions: Sequence[str],
    selection: Selection,
    held: list[Sample],
    coverage: float,
    detector: PathLike | None,
    device: torch.device,
) -> list[Agreement]:
    """Write a bundle into `folder`. `held` has the images for its intervals, if it gets any."""
    check_images(list({s.path: s for each in (*source.references, held) for s in each}.values()))
    with TemporaryDirectory() as crops:
        if source.aligned_run:
            source, held = align_lists(source, held, source.aligned_run, Path(crops), detector)
        writer = Writer(source, folder, device, selection)
        manifest = writer.write([each for each in PRECISIONS if each in precisions])
        verifier, bundle = Verifier(writer), Bundle(folder)
        agreements = [
            each
            for variant in progress(manifest.variants, "checking the bundle")
            for each in verifier.check(bundle, variant)
        ]
        if held:
            write_manifest(folder, _with_intervals(folder, manifest, held, coverage))
    return agreements


def _with_intervals(
    folder: Path, manifest: Manifest, held: Sequence[Sample], coverage: float
) -> Manifest:
    with Predictor(folder, "cpu", precision=manifest.precisions[0]) as model:
        predictions = model.predict_batch(sample.path for sample in progress(held, "intervals"))
    found = calibrate(manifest.method, predictions, [sample.rank for sample in held], coverage)
    log.info("Calibrated %.0f%% intervals on %d images", 100 * coverage, len(held))
    return structs.replace(manifest, intervals=found)
