"""`adapt`: correct a bundle's results from the user's own labelled images. It needs no PyTorch."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mwr.bundle.manifest import Manifest
from mwr.bundle.thin.completing import open_whole
from mwr.data.images.degradations import degraded
from mwr.data.lists.outliers import check_strays
from mwr.data.lists.samples import ListOptions, Sample, read_list
from mwr.data.lists.splitting import folds
from mwr.data.lists.subsets import with_poor_copies
from mwr.errors import ImageError, InputError, NoFaceError
from mwr.export.adaptation.correction import KINDS, Fitter
from mwr.export.calibration.fitting import (
    MOST_IMAGES,
    Calibrated,
    Observed,
    calibrate,
    check_enough,
)
from mwr.export.calibration.model_outputs import Results, results_of
from mwr.export.destination import check_destination
from mwr.export.draft import Draft
from mwr.export.options import ExportOptions
from mwr.files import PathLike, atomic_folder, locked
from mwr.method.arrays import Array, Arrays
from mwr.method.correction import Correction
from mwr.method.distribution import Distribution, evidence
from mwr.progress import progress
from mwr.runtime.predictor import Predictor
from mwr.runtime.scheduling.prefetch import prefetch

log = logging.getLogger(__name__)

_FOLDS = 10
# In standard errors: how clear a gain, or a shortfall of coverage, must be to count.
_CLEAR_GAIN, _CLEAR_SHORTFALL = 1.5, 3.0


@dataclass(frozen=True)
class Quality:
    """How good a bundle's ranks are on the list that `adapt` was given."""

    mae: float
    bias: float
    """The mean of the rank less the truth. Above 0, the ranks are too high."""
    coverage: float | None
    """Per cent inside their intervals, if there are any."""


@dataclass(frozen=True)
class Adaptation:
    """What `adapt` found. `after` is cross-validated, so it is what new images can expect."""

    written: bool
    """False if nothing helped."""
    correction: str | None
    """`shift`, `line` or `line and features`. None if the ranks stay as they are."""
    before: Quality
    after: Quality
    images: int
    """How many were used, without the photos in which no face was found."""
    unfamiliar: int
    """How many of those are unfamiliar to the model."""


def adapt(
    bundle: PathLike,
    labels: PathLike,
    out: PathLike,
    *,
    faces: bool = False,
    split_by: str | None = None,
    coverage: float | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Adaptation:
    """Write a copy of a bundle whose ranks and probabilities fit the label list `labels` better.

    The networks stay as they are. If nothing helps, and the bundle has probabilities already,
    nothing is written. The other keywords are the `ListOptions` and the `PredictorOptions`.
    """
    source, out = open_whole(bundle, options.get("cache_dir")), Path(out)
    manifest = source.manifest
    if coverage is None:
        coverage = manifest.coverage or ExportOptions.coverage
    samples = read_list(labels, replace(ListOptions.take(options), classes=manifest.classes))
    check_enough(len(samples), coverage)
    check = partial(check_destination, out, None if overwrite else manifest.provenance)
    check()
    fold_of = dict(zip(samples, folds(samples, _FOLDS, split_by), strict=True))
    check_strays(samples, manifest.span)
    _check_range(samples, manifest)
    source.verify()
    with Predictor(bundle, **options) as model:
        used: list[Sample] = []
        poor: dict[int, Array] = {}
        features = model.embed(_pictures(model, samples, faces, used, poor), prepared=True)
        check_enough(len(used), coverage, no_face=len(samples) - len(used))
        found = results_of(model, np.vstack([features, model.embed(poor.values(), prepared=True)]))
        arrays, distribution = model.backend.arrays, source.distribution()
        manifest = model.manifest  # With `bits`, if they were given.
    rows = np.array([fold_of[each] for each in used]), np.array(list(poor), int)
    correction, fitted, result = _Trial(
        manifest, arrays, found, used, *rows, coverage, distribution
    ).best()
    if result.written:
        provenance = manifest.provenance | {
            "adapted": {"list": Path(labels).name, **asdict(result)}
        }
        with locked(out), atomic_folder(out) as folder:
            draft = Draft.copy_of(source, folder)
            draft.change(
                preprocessing=manifest.preprocessing, correction=correction, provenance=provenance
            )
            if fitted:
                draft.put_distribution(fitted.weights, fitted.calibration)
            check()
    return result


def _check_range(samples: Sequence[Sample], manifest: Manifest) -> None:
    lowest, highest = manifest.span
    outside = sum(not lowest <= sample.label <= highest for sample in samples)
    fault = f"{outside} of {len(samples)} labels lie outside the model's {lowest} to {highest}"
    if 2 * outside > len(samples):
        raise InputError(f"{fault}, and adapting keeps that range: use mwr train --init")
    if outside:
        log.warning("%s, which its ranks cannot leave", fault)


def _pictures(
    model: Predictor,
    samples: Sequence[Sample],
    faces: bool,
    used: list[Sample],
    poor: dict[int, Array],
) -> Iterator[Any]:
    """Each image, or its largest face. `used` gets the sample of each, and `poor` some poor
    copies, under their images' places there.
    """
    copied = {samples[row] for row in with_poor_copies(samples)[: MOST_IMAGES // 4]}
    cropper = replace(model.cropper(faces), largest=True)
    found = prefetch(cropper, (sample.path for sample in samples), model.threads)
    for sample, crops in zip(progress(samples, "images"), found, strict=True):
        if isinstance(crops, NoFaceError):
            log.warning("No face in row %d, %s: it is left out", sample.row, sample.name)
        elif isinstance(crops, ImageError):
            raise sample.error(crops)
        else:
            if sample in copied:
                poor[len(used)] = degraded(np.asarray(crops[0].pixels))
            used.append(sample)
            yield crops[0].pixels


@dataclass
class _Trial:
    """Compares corrections with the bundle as it is."""

    manifest: Manifest
    arrays: Arrays
    found: Results
    """For each sample, and then for the poor copies."""
    samples: Sequence[Sample]
    folds: Array
    copied: Array
    coverage: float
    distribution: Distribution | None

    def __post_init__(self) -> None:
        self.truth = np.array([sample.label for sample in self.samples])
        self.places, self.own = self.manifest.units.place(self.truth), slice(len(self.truth))

    def best(self) -> tuple[Correction | None, Calibrated | None, Adaptation]:
        manifest, found, count = self.manifest, self.found, len(self.truth)
        known = self.arrays["references"], self.arrays["ranks"], manifest.method.ranks
        fitter = Fitter(
            found.walk_values[self.own],
            found.features[self.own],
            self.places,
            *known,
            manifest.correction,
        )
        values, correction = found.values, manifest.correction
        before = self._quality(values, self._old_intervals(values))
        tried = {kind: fitter.cross_validated(kind, self.folds) for kind in KINDS}
        best = min(KINDS, key=lambda each: float(np.abs(self._errors(tried[each])).mean()))
        gains = np.abs(self._errors(values)) - np.abs(self._errors(tried[best]))
        kind = best if gains.mean() > _CLEAR_GAIN * gains.std() / math.sqrt(count) else None
        if kind:
            correction = fitter.fit(kind, slice(None))
            values = correction.apply(found.walk_values, found.features, manifest.method.ranks)
            values[self.own] = tried[kind]
        fitted, after = None, before
        if fitter.narrow:
            low, high = map(manifest.units.rank, manifest.method.round(np.array(fitter.span)))
            log.warning(
                "The list speaks only for the ranks %s to %s. Others stay as they are, and no "
                "probabilities or intervals are calibrated on it",
                *(low, high),
            )
            after = self._quality(values, self._old_intervals(values))
        elif kind or self._falls_short(before) or not self.distribution:
            rows = evidence(manifest.method, found.tables, found.features, values)
            seen = Observed(rows, manifest.method.round(values[self.own]), self.places, self.copied)
            fitted = calibrate(manifest.method, self.arrays, seen, self.coverage, self.folds)
            after = self._quality(values, fitted.unseen_intervals)
        unfamiliar = sum(bool(each.unfamiliar) for each in found.predictions[self.own])
        return (
            correction,
            fitted,
            Adaptation(bool(kind or fitted), kind, before, after, count, unfamiliar),
        )

    def _falls_short(self, quality: Quality) -> bool:
        noise = math.sqrt(self.coverage * (1 - self.coverage) / len(self.truth))
        least = 100 * (self.coverage - _CLEAR_SHORTFALL * noise)
        return quality.coverage is not None and quality.coverage < least

    def _errors(self, values: Array) -> Array:
        ranks = self.manifest.units.rank(self.manifest.method.round(values[self.own]))
        errors: Array = ranks - self.truth
        return errors

    def _old_intervals(self, values: Array) -> Array | None:
        method, older, found = self.manifest.method, self.manifest.intervals, self.found
        if self.distribution:
            probabilities = self.distribution.probabilities(found.tables, found.features, values)
            return self.distribution.interval(probabilities, method.round(values))[self.own]
        return older.around(values, method.round(values), method)[self.own] if older else None

    def _quality(self, values: Array, intervals: Array | None) -> Quality:
        errors, share = self._errors(values), None
        if intervals is not None:
            low, high = self.manifest.units.rank(intervals).T
            share = 100 * float(np.mean((low <= self.truth) & (self.truth <= high)))
        return Quality(float(np.abs(errors).mean()), float(errors.mean()), share)
