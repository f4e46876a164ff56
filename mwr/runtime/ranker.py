"""Crops in, columns out. `Predictor`, `Batcher` and video all rank through this."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from itertools import groupby, islice
from typing import Any

import numpy as np

from mwr.bundle.manifest import Manifest
from mwr.data.images.loading import Pixels
from mwr.errors import InputError
from mwr.faces.detection import Face
from mwr.faces.impressions import Impression
from mwr.method.arrays import Array
from mwr.method.distribution import Distribution
from mwr.runtime.backends.interface import Backend, Batch, Rows
from mwr.runtime.backends.probe import NEIGHBOURS
from mwr.runtime.crops import Crop
from mwr.runtime.results.chances import NO_EXTRAS, Chances, Extras, Thresholds, as_texts, extras_of
from mwr.runtime.results.prediction import Prediction, PredictionColumns
from mwr.runtime.results.reporter import Reporter

Crops = Sequence[Crop] | Pixels
"""All are faces that were found, or none is. An array holds prepared images."""


class Ranker:
    def __init__(
        self, manifest: Manifest, backend: Backend, distribution: Distribution | None
    ) -> None:
        self.backend, self.max_batch = backend, backend.max_batch
        self.reporter = Reporter(manifest, backend.arrays, distribution)
        self._chances = lru_cache(maxsize=32)(partial(Chances, manifest))

    def extras(self, at_least: Thresholds, probabilities: bool) -> Extras:
        """Checked, so that a wrong threshold is refused before any image is read."""
        if at_least is None and not probabilities:
            return NO_EXTRAS
        extras = extras_of(at_least=as_texts(at_least), probabilities=probabilities)
        self._chances(extras)
        return extras

    def columns(
        self, crops: Crops, trace: bool = False, extras: Extras = NO_EXTRAS
    ) -> PredictionColumns:
        """Of at most `max_batch` crops."""
        if not len(crops):
            probe = self.backend.arrays["probe_image"][None]
            return self.columns(probe, trace, extras).part(slice(0))
        faces = [] if isinstance(crops, np.ndarray) else [e.face for e in crops if e.face]
        with self.backend.load(_batch(crops)) as loaded:
            found = self.reporter.report(loaded, trace, faces)
        return self._with_chances(found, extras)

    def predictions(
        self,
        groups: Sequence[Sequence[Crop]],
        trace: bool = False,
        extras: Extras | Sequence[Extras] = NO_EXTRAS,
    ) -> list[list[Prediction]]:
        """Of any number of crops. Groups share batches, also if each has its own extras."""
        each = [extras] * len(groups) if isinstance(extras, Extras) else extras
        asked = [own for group, own in zip(groups, each, strict=True) for _ in group]
        crops, found = [crop for group in groups for crop in group], list[Prediction]()
        for start in range(0, len(crops), self.max_batch):
            batch = slice(start, start + self.max_batch)
            columns, at = self.columns(crops[batch], trace), 0
            for own, run in groupby(asked[batch]):
                rows = slice(at, at := at + len(list(run)))
                found += self._with_chances(columns.part(rows), own).rows()
        rest = iter(found)
        return [list(islice(rest, len(group))) for group in groups]

    def impressions(
        self, faces: Sequence[Face], trace: bool = False, extras: Extras = NO_EXTRAS
    ) -> list[tuple[Prediction, Impression]]:
        """Of any number of faces in videos."""
        found: list[tuple[Prediction, Impression]] = []
        for start in range(0, len(faces), self.max_batch):
            some = faces[start : start + self.max_batch]
            columns = self.columns([Crop(each.pixels, each) for each in some], trace)
            rows = self._with_chances(columns, extras).rows()
            found += zip(rows, self.reporter.impressions(columns, some), strict=True)
        return found

    def of_features(self, features: Array, trace: bool, extras: Extras) -> list[Prediction]:
        found = []
        for start in range(0, len(features), self.max_batch):
            batch = FeatureBatch(self.backend, features[start : start + self.max_batch])
            found += self._with_chances(self.reporter.report(batch, trace), extras).rows()
        return found

    def features(self, crops: Crops) -> Array:
        """Those of all encoders, side by side."""
        if not len(crops):
            return self.features(self.backend.arrays["probe_image"][None])[:0]
        return np.hstack(self.backend.embed(_batch(crops)))

    def _with_chances(self, found: PredictionColumns, extras: Extras) -> PredictionColumns:
        return self._chances(extras).added_to(found) if extras else found


def _batch(crops: Crops) -> Batch:
    return crops if isinstance(crops, np.ndarray) else [crop.pixels for crop in crops]


def checked_features(given: Any, manifest: Manifest) -> Array:
    """As an array of shape (N, encoders, features)."""
    encoders = len(manifest.variants[0].encoders)
    try:
        features = np.asarray(given, np.float32)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"the features are not an array of numbers: {str(error)[:100]}") from error
    if features.ndim != 2 or features.shape[1] != encoders * manifest.features:
        raise InputError(
            f"this model takes features of shape (N, {encoders * manifest.features}), as its "
            f"embed() returns them, and not {features.shape}"
        )
    if not np.isfinite(features).all():
        raise InputError(
            f"row {np.isfinite(features).all(1).argmin()} of the features is not finite"
        )
    return features.reshape(len(features), encoders, manifest.features)


class FeatureBatch:
    def __init__(self, backend: Backend, features: Array) -> None:
        self._backend, self._all = backend, features
        self.count, self.features = len(features), np.ascontiguousarray(features[:, 0])

    def start(self) -> tuple[Array, Mapping[int, Array]]:
        outputs = self._backend.run_heads(0, self.features)
        return outputs[NEIGHBOURS], {index: outputs[index] for index in outputs if index >= 0}

    def score(self, wanted: Mapping[int, Rows]) -> Mapping[int, Array]:
        run = self._backend.run_heads
        return {n: run(n, self._all[np.asarray(rows), n])[n] for n, rows in wanted.items()}
