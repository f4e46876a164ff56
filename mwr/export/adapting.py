"""`adapt`: correct a bundle's results from the user's own labelled images. It needs no PyTorch."""

import logging
import math
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs

from mwr.bundle.manifest import BUNDLE_FORMAT, Intervals, Manifest, write_manifest
from mwr.bundle.reader import Bundle
from mwr.data.labels import ListOptions, Sample, read_list
from mwr.data.splitting import folds
from mwr.data.strays import check_strays
from mwr.errors import ImageError, InputError, NoFaceError
from mwr.export.destination import check_destination
from mwr.export.fitting import KINDS, Fitter
from mwr.export.intervals import calibrate, check_enough
from mwr.export.options import ExportOptions
from mwr.files import PathLike, atomic_folder, locked
from mwr.method.arrays import Array
from mwr.progress import progress
from mwr.runtime.prediction import Prediction
from mwr.runtime.predictor import Predictor
from mwr.runtime.prefetch import prefetch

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
    """Write a copy of a bundle whose ranks and intervals fit the label list `labels` better.

    The networks stay as they are. If nothing helps, nothing is written. The other keywords are
    the `ListOptions` and the `PredictorOptions`.
    """
    source, out = Bundle(bundle), Path(out)
    manifest = source.manifest
    if coverage is None:
        coverage = manifest.intervals.coverage if manifest.intervals else ExportOptions.coverage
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
        features = model.embed(_pictures(model, samples, faces, used), prepared=True)
        manifest = model.manifest  # With `bits`, if they were given.
        found, arrays = model.predict_features(features), model.backend.arrays
    check_enough(len(used), coverage, no_face=len(samples) - len(used))
    trial = _Trial(manifest, found, used, np.array([fold_of[each] for each in used]), coverage)
    walked = [each.value if each.walk_value is None else each.walk_value for each in found]
    own = manifest.units.place(np.array(walked)), features[:, : manifest.features]
    fitter = Fitter(
        *own,
        trial.places,
        arrays["references"],
        arrays["ranks"],
        manifest.method.ranks,
        manifest.correction,
    )
    adapted, result = trial.best(fitter)
    if result.written:
        note = {"list": Path(labels).name, **asdict(result)}
        provenance = manifest.provenance | {"adapted": note}
        with locked(out), atomic_folder(out) as folder:
            for name in manifest.checksums:
                shutil.copyfile(source.file(name), folder / name)
            write_manifest(folder, structs.replace(adapted, provenance=provenance))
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
    model: Predictor, samples: Sequence[Sample], faces: bool, used: list[Sample]
) -> Iterator[Any]:
    """Each image, or its largest face. `used` gets the sample of each."""
    cropper = replace(model.cropper(faces), largest=True)
    found = prefetch(cropper, (sample.path for sample in samples), model.threads)
    for sample, crops in zip(progress(samples, "images"), found, strict=True):
        if isinstance(crops, NoFaceError):
            log.warning("No face in row %d, %s: it is left out", sample.row, sample.name)
        elif isinstance(crops, ImageError):
            raise sample.error(crops)
        else:
            used.append(sample)
            yield crops[0].pixels


class _Trial:
    """Compares corrections with the bundle as it is."""

    def __init__(
        self,
        manifest: Manifest,
        found: Sequence[Prediction],
        samples: Sequence[Sample],
        folds: Array,
        coverage: float,
    ) -> None:
        self.manifest, self.found, self.folds, self.coverage = manifest, found, folds, coverage
        self.truth = np.array([sample.label for sample in samples])
        self.places = manifest.units.place(self.truth)

    def best(self, fitter: Fitter) -> tuple[Manifest, Adaptation]:
        manifest, count = self.manifest, len(self.truth)
        errors = np.array([each.rank for each in self.found]) - self.truth
        ends = np.array([each.interval for each in self.found]) if manifest.intervals else None
        before = self._quality(errors, ends)
        tried = {kind: fitter.cross_validated(kind, self.folds) for kind in KINDS}
        best = min(KINDS, key=lambda each: float(np.abs(self._errors(tried[each])).mean()))
        gains = np.abs(errors) - np.abs(self._errors(tried[best]))
        kind = best if gains.mean() > _CLEAR_GAIN * gains.std() / math.sqrt(count) else None
        correction = manifest.correction
        if kind:
            values, correction = tried[kind], fitter.fit(kind, slice(None))
        else:
            values = manifest.units.place(np.array([each.value for each in self.found]))
        written = bool(kind) or (self._falls_short(before) and not fitter.narrow)
        intervals: Intervals | None = calibrate(manifest.method, values, self.places, self.coverage)
        ends = self._ends(values)
        if fitter.narrow:
            low, high = map(manifest.units.rank, manifest.method.round(np.array(fitter.span)))
            log.warning(
                "The list speaks only for the ranks %s to %s. Others stay as they are, and so do "
                "the intervals",
                *(low, high),
            )
            intervals, ends = manifest.intervals, self._old_ends(values)
        after = self._quality(self._errors(values), ends) if written else before
        changes = {"correction": correction, "intervals": intervals}
        unfamiliar = sum(bool(each.unfamiliar) for each in self.found)
        return (
            structs.replace(manifest, format_version=BUNDLE_FORMAT, **changes),
            Adaptation(written, kind, before, after, count, unfamiliar),
        )

    def _falls_short(self, quality: Quality) -> bool:
        noise = math.sqrt(self.coverage * (1 - self.coverage) / len(self.truth))
        least = 100 * (self.coverage - _CLEAR_SHORTFALL * noise)
        return quality.coverage is not None and quality.coverage < least

    def _errors(self, values: Array) -> Array:
        ranks = self.manifest.units.rank(self.manifest.method.round(values))
        errors: Array = ranks - self.truth
        return errors

    def _old_ends(self, values: Array) -> Array | None:
        method, old = self.manifest.method, self.manifest.intervals
        ends = old.around(values, method.round(values), method) if old else None
        return self.manifest.units.rank(ends) if old else None

    def _ends(self, values: Array) -> Array:
        """Each image's interval, calibrated without its fold."""
        method, ends = self.manifest.method, np.empty((len(values), 2), np.int64)
        for fold in np.unique(self.folds):
            rows = self.folds == fold
            intervals = calibrate(method, values[~rows], self.places[~rows], self.coverage)
            ends[rows] = intervals.around(values[rows], method.round(values[rows]), method)
        in_units: Array = self.manifest.units.rank(ends)
        return in_units

    def _quality(self, errors: Array, ends: Array | None) -> Quality:
        covered = None if ends is None else (ends[:, 0] <= self.truth) & (self.truth <= ends[:, 1])
        share = None if covered is None else 100 * float(covered.mean())
        return Quality(float(np.abs(errors).mean()), float(errors.mean()), share)
