"""The same model in PyTorch alone: as the paper runs it, and as a good engineer would."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from mwr.bench.baselines.restored import Restored, restore
from mwr.bench.baselines.tuned import Tuned
from mwr.data.images.loading import Pixels
from mwr.method.walk import walk
from mwr.networks.devices import torch_device, true_fp32
from mwr.networks.options import ThreadsOption
from mwr.networks.pairs import nearest_mean
from mwr.runtime.predictor import Predictor


def make_baselines(
    model: Predictor, compile: bool, stack: ExitStack
) -> tuple[dict[str, Callable[[Pixels], list[int]]], dict[str, dict[str, Any]]]:
    """Each baseline, from images to ranks, and what to say of it.

    Until the stack closes, PyTorch has as many threads as the model.
    """
    stack.enter_context(ThreadsOption(threads=model.options.threads).limited())
    device = torch_device(model.setup.device)
    plain = Plain(restore(model.bundle, device, fold=False))
    tuned = Tuned(restore(model.bundle, device, fold=True), compile)
    common = {"hardware": model.setup.hardware, "versions": {"torch": str(torch.__version__)}}
    return {"plain": plain, "tuned": tuned}, {
        "plain": common | {"backend": "plain", "precision": "fp32", "method": "eager"},
        "tuned": common
        | {"backend": "tuned", "precision": tuned.precision, "method": tuned.method},
    }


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
