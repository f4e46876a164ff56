"""The export's own check: the bundle beside PyTorch, on real references, down to the ranks."""

from contextlib import closing
from functools import cache

import numpy as np
import torch
from torch import Tensor

from mwr.bundle.manifest import Variant
from mwr.bundle.reader import Bundle
from mwr.errors import BundleError
from mwr.export.agreement import Agreement
from mwr.export.features import prepared
from mwr.export.writer import Writer, spread
from mwr.method.arrays import Array
from mwr.method.stepwise import step_by_step
from mwr.progress import progress
from mwr.runtime.agreement import LIMITS, rank_shift
from mwr.runtime.backends.onnxruntime.cpu import CpuBackend
from mwr.runtime.backends.options import RuntimeOptions
from mwr.runtime.batch_walk import Walker
from mwr.runtime.probe import rho_errors
from mwr.train.selection import nearest_mean, pair_features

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
        self.ranks = [
            step_by_step(
                self.method,
                nearest_mean(self._features(0, row), known[0], ranks, self.method.neighbours),
                lambda index, column, row=row: float(self._rho(index, row, [column])),  # type: ignore[misc]
            )[2]
            for row in progress(range(len(self.images)), "ranks in PyTorch")
        ]

    @torch.no_grad()
    def _encode(self, encoder: int, row: int) -> Tensor:
        features: Tensor = self.model.encoders[encoder](
            torch.from_numpy(self.images[row : row + 1])
        )
        return features

    @torch.no_grad()
    def _rho(self, index: int, row: int, columns: list[int]) -> Tensor:
        lower, upper = (side[columns] for side in self._pairs[index])
        features = self._features(self.model.encoder_of(index), row)
        rho: Tensor = self.model.heads[index](lower, upper, features.expand_as(lower))
        return rho

    def _table(self, index: int, row: int) -> Array:
        rho = self._rho(index, row, list(range(len(self.method.regressors[index].windows))))
        table: Array = self.method.estimate(index, rho.numpy())
        return table

    def check(self, bundle: Bundle, variant: Variant) -> list[Agreement]:
        found = []
        with closing(CpuBackend(bundle, variant, RuntimeOptions(), plain_graphs=True)) as backend:
            walker = Walker(self.method, backend.arrays["ranks"])
            for batch in (1, len(self.images)):
                ranks = []
                for start in range(0, len(self.images), batch):
                    with backend.load(self.images[start : start + batch]) as loaded:
                        ranks += walker.final_ranks(loaded)
                same = sum(ours == theirs for ours, theirs in zip(ranks, self.ranks, strict=True))
                error = self._rho_error(backend, min(batch, _IMAGES_FOR_TABLES))
                shift = rank_shift(self.method, np.array(ranks), np.array(self.ranks))
                found.append(Agreement(variant, batch, len(ranks), same, error, shift))
            _check_limits(found)
            backend.check_probe()
        return found

    def _rho_error(self, backend: CpuBackend, count: int) -> float:
        """Over every regressor, also those that no walk entered."""
        first = (len(self.images) - count) // 2
        with backend.load(self.images[first : first + count]) as loaded:
            tables = loaded.start()[1]
            tables |= loaded.score({i: range(count) for i in range(1, len(self.method.regressors))})
        errors = [
            rho_errors(self.method, index, np.array(table[row]), self._table(index, first + row))
            for index, table in tables.items()
            for row in range(count)
        ]
        return float(np.reshape(errors, (-1, count)).mean(1).max())


def _check_limits(found: list[Agreement]) -> None:
    rho_limit, shift_limit = LIMITS[found[0].variant.precision]
    for each in found:
        if not (each.rho_error <= rho_limit and each.rank_shift <= shift_limit):
            raise BundleError(
                f"no bundle was written, since it failed its check in {each} (the limit is "
                f"{rho_limit}); ranks moved by {each.rank_shift:.2f} half-windows (the limit "
                f"is {shift_limit}). Export without this precision"
            )
