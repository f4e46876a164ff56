"""The steps of an export, in order: write, verify, and calibrate the intervals."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from msgspec import structs

from mwr.bundle.manifest import PRECISIONS, Manifest, write_manifest
from mwr.bundle.reader import Bundle
from mwr.data.labels import Sample
from mwr.export.agreement import Agreement
from mwr.export.intervals import calibrate
from mwr.export.source import Source
from mwr.export.verification import Verifier
from mwr.export.writer import Writer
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
    device: torch.device,
) -> list[Agreement]:
    """Write a bundle into `folder`. `held` has the images for its intervals, if it gets any."""
    distinct = {sample.path: sample for each in (*source.references, held) for sample in each}
    check_images(list(distinct.values()), source.config.preprocessing.bits)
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
        paths = (sample.path for sample in progress(held, "intervals"))
        values = model.predict_batch(paths, columns=True).value
    truth, place = np.array([sample.label for sample in held]), manifest.units.place
    found = calibrate(manifest.method, place(values), place(truth), coverage)
    log.info("Calibrated %.0f%% intervals on %d images", 100 * coverage, len(held))
    return structs.replace(manifest, intervals=found)
