"""The export's own check: the bundle beside PyTorch, on real references, down to the ranks."""

from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mwr.bundle.manifest import Variant
from mwr.bundle.reader import Bundle
from mwr.data.labels import prepared
from mwr.data.subsets import spread
from mwr.errors import BundleError
from mwr.export.writer import Writer
from mwr.method.regressors import ALL
from mwr.method.walk import walk
from mwr.networks.pairs import nearest_mean, pair_features
from mwr.progress import progress
from mwr.runtime.agreement import LIMITS, Agreement, compare, ranked
from mwr.runtime.backends.onnxruntime.cpu import CpuBackend
from mwr.runtime.backends.options import RuntimeOptions
from mwr.runtime.probe import rho_errors

_IMAGES, _IMAGES_FOR_TABLES = 12, 2


class Verifier:
    def __init__(self, writer: Writer) -> None:
        self.method, self.model = writer.method, writer.source.model
        self.images = prepared(spread(writer.source.references[0], _IMAGES), writer.preprocessing)
        known = [torch.from_numpy(features) for features in writer.features]
        self._pairs = [
            pair_features(*each) for each in zip(self.method.regressors, known, strict=True)
        ]
        self._features = cache(self._encode)
        ranks = torch.tensor([sample.rank for sample in writer.source.references[0]])
        self.ranks = []
        for row in progress(range(len(self.images)), "ranks in PyTorch"):
            start = nearest_mean(self._features(0, row), known[0], ranks, self.method.neighbours)
            self.ranks.append(walk(self.method, start, partial(self._estimate, row)).ranks[-1])

    @torch.no_grad()
    def _encode(self, encoder: int, row: int) -> Tensor:
        features: Tensor = self.model.encoders[encoder](
            torch.from_numpy(self.images[row : row + 1])
        )
        return features

    @torch.no_grad()
    def _estimate(self, row: int, index: int, window: int | slice = ALL) -> Any:
        lower, upper = (side[window] for side in self._pairs[index])
        features = self._features(self.model.encoder_of(index), row)[0].expand_as(lower)
        rho = self.model.heads[index](lower, upper, features)
        return self.method.estimate(index, rho.numpy(), window)

    def check(self, bundle: Bundle) -> list[Agreement]:
        variants = progress(bundle.manifest.variants, "checking the bundle")
        return [each for variant in variants for each in self._check(bundle, variant)]

    def _check(self, bundle: Bundle, variant: Variant) -> list[Agreement]:
        found, manifest = [], bundle.manifest
        expected = {"rank": manifest.units.rank(np.array(self.ranks))}
        with closing(CpuBackend(bundle, variant, RuntimeOptions(), whole_batches=True)) as backend:
            for batch in (1, len(self.images)):
                ours = ranked(manifest, backend, self.images, batch).as_dict()
                error = self._rho_error(backend, min(batch, _IMAGES_FOR_TABLES))
                agreement = compare(manifest, variant, batch, ours, expected)
                found.append(replace(agreement, rho_error=error))
                if not found[-1].holds:
                    raise _failure(found[-1])
            backend.check_probe()
        return found

    def _rho_error(self, backend: CpuBackend, count: int) -> float:
        """Over every regressor, also those that no walk entered."""
        rows, errors = range((len(self.images) - count) // 2, len(self.images))[:count], []
        for encoder, features in enumerate(backend.embed(self.images[rows])):
            tables = backend.run_heads(encoder, features)
            for index in backend.manifest.heads_on(encoder):
                expected = np.array([self._estimate(row, index) for row in rows])
                errors.append(rho_errors(self.method, index, tables[index], expected).mean())
        return float(np.max(errors))


def _failure(found: Agreement) -> BundleError:
    rho_limit, shift_limit = LIMITS[found.variant.precision]
    return BundleError(
        f"no bundle was written, since it failed its check in {found} (the limit is "
        f"{rho_limit}); ranks moved by {found.rank_shift:.2f} half-windows (the limit "
        f"is {shift_limit}). Export without this precision"
    )
