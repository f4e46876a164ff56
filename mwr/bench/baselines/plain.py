"""The paper's procedure: every encoder on every image, and a head call for each step."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from mwr.bench.baselines.restored import Restored
from mwr.data.images import Pixels
from mwr.method.walk import walk
from mwr.networks.devices import true_fp32
from mwr.networks.pairs import nearest_mean


@dataclass(frozen=True)
class Plain:
    restored: Restored

    @torch.no_grad()
    @true_fp32()
    def __call__(self, images: Pixels) -> list[int]:
        own, method = self.restored, self.restored.manifest.method
        batch = torch.from_numpy(images).to(own.device)
        features = [each.embed(each.normalise(batch).contiguous()) for each in own.model.encoders]
        known, ranks = (own.arrays["references"], own.arrays["ranks"]), []
        for row in range(len(images)):
            start = nearest_mean(features[0][row], *known, method.neighbours)
            ranks.append(walk(method, start, partial(self._estimate, features, row)).ranks[-1])
        return ranks

    def _estimate(self, features: list[Tensor], row: int, index: int, column: int) -> float:
        own = features[self.restored.model.encoder_of(index)][row : row + 1]
        rho = float(self.restored.rho(index, own, slice(column, column + 1)))
        return float(self.restored.manifest.method.estimate(index, rho, column))
