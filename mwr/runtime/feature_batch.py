"""A batch whose encoders have already run, for `Predictor.predict_features`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mwr.bundle.manifest import Manifest
from mwr.errors import InputError
from mwr.method.arrays import Array
from mwr.runtime.backends.interface import Backend, Rows
from mwr.runtime.probe import NEIGHBOURS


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
