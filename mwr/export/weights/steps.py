"""The steps from PyTorch's weights to a bundle, in order."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mwr.data.lists.outliers import check_strays
from mwr.data.lists.samples import ListOptions, Sample, check_images, prepared, read_list
from mwr.data.lists.subsets import spread, with_poor_copies
from mwr.errors import BundleError, InputError
from mwr.export.calibration.fitting import (
    MOST_IMAGES,
    Observed,
    calibrate,
    check_enough,
    least_images,
)
from mwr.export.calibration.model_outputs import results_of
from mwr.export.draft import Draft
from mwr.export.options import ExportOptions
from mwr.export.precision.variants import Outcome, Precisions
from mwr.export.verification import IMAGES, Expected, table_rows, verify
from mwr.export.weights.source import Source
from mwr.export.weights.writer import Writer
from mwr.method.distribution import evidence
from mwr.method.regressors import ALL
from mwr.method.walk import walk
from mwr.networks.devices import torch_device
from mwr.networks.options import Selection
from mwr.networks.pairs import nearest_mean
from mwr.progress import progress
from mwr.runtime.predictor import Predictor

log = logging.getLogger(__name__)


def from_weights(
    source: Source, folder: Path, options: ExportOptions, listing: ListOptions, how: Selection
) -> Outcome:
    device, least = torch_device(options.device), least_images(options.coverage)
    held = _given(source, options, listing) or source.validation
    distinct = {sample.path: sample for each in (*source.references, held) for sample in each}
    check_images(list(distinct.values()), source.config.preprocessing)
    writer = Writer(source, folder, device, how, spread(held, MOST_IMAGES))
    draft, expected = writer.write(), pytorch_results(writer)
    try:
        agreements = verify(draft, draft.manifest.variants[0], expected)
    except BundleError as error:
        raise BundleError(f"no bundle was written, since {error}") from error
    if len(held) >= least:
        _add_distribution(draft, writer, options.coverage, options.balance)
    else:
        log.warning(
            "The bundle has no probabilities and no intervals, which take %d images that the model "
            "has not seen, and there are %d: give some with --intervals LIST",
            least,
            len(held),
        )
    precisions = Precisions(draft, expected, writer.source.references, held)
    outcome = precisions.add(options.precision or ("fp32", "fp16"))
    outcome.agreements[:0] = agreements
    return outcome


def _add_distribution(draft: Draft, writer: Writer, coverage: float, balance: float) -> None:
    held, method = writer.held, draft.manifest.method
    with Predictor(draft.folder, "cpu") as model:
        found, arrays = results_of(model, np.hstack(writer.features.held)), model.backend.arrays
    seen = Observed(
        evidence(method, found.tables, found.features, found.values),
        method.round(found.values[: len(held)]),
        draft.manifest.units.place(np.array([sample.label for sample in held])),
        np.array(with_poor_copies(held), int),
    )
    fitted = calibrate(method, arrays, seen, coverage, balance=balance)
    draft.put_distribution(fitted.weights, fitted.calibration)
    log.info(
        "Calibrated the probabilities and %.0f%% intervals on %d images, from the %s",
        100 * coverage,
        len(held),
        " and the ".join(fitted.calibration.sources),
    )


def _given(source: Source, options: ExportOptions, listing: ListOptions) -> list[Sample]:
    """The images of `--intervals`."""
    if not options.intervals:
        return []
    listed = read_list(options.intervals, replace(listing, classes=source.task.classes, where=()))
    check_strays(listed, list(map(source.task.units.rank, source.task.ranks)))
    check_enough(len(listed), options.coverage)
    held = source.prepare(listed)
    check_enough(len(held), options.coverage, no_face=len(listed) - len(held))
    _check_apart(held, source.references)
    return held


def _check_apart(held: Sequence[Sample], references: list[list[Sample]]) -> None:
    known = {sample.path.resolve() for each in references for sample in each}
    if shared := [sample for sample in held if sample.path.resolve() in known]:
        raise InputError(
            f"{len(shared)} images of --intervals, from row {shared[0].row}, are also references, "
            "which would make the intervals too narrow: give images that the model has not seen"
        )


@torch.no_grad()
def pytorch_results(writer: Writer) -> Expected:
    method, model, references = writer.method, writer.source.model, writer.source.references[0]
    images = prepared(spread(references, IMAGES), writer.preprocessing)
    known, pairs = torch.from_numpy(writer.features.references[0]), writer.pairs.ends

    @cache
    def features(encoder: int, row: int) -> Tensor:
        found: Tensor = model.encoders[encoder](torch.from_numpy(images[row : row + 1]))[0]
        return found

    def estimate(row: int, index: int, window: int | slice = ALL) -> Any:
        lower, upper = (side[window].cpu() for side in pairs[index])
        own = features(model.encoder_of(index), row).expand_as(lower)
        return method.estimate(index, model.heads[index](lower, upper, own).numpy(), window)

    ranks, found = torch.tensor([sample.rank for sample in references]), []
    for row in progress(range(len(images)), "ranks in PyTorch"):
        start = nearest_mean(features(0, row), known, ranks, method.neighbours)
        found.append(walk(method, start, partial(estimate, row)).ranks[-1])
    rows = table_rows(len(images))
    tables = {n: np.array([estimate(row, n) for row in rows]) for n in range(len(pairs))}
    return Expected(images, writer.source.task.units.rank(np.array(found)), tables)
