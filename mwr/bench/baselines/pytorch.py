"""The same model in PyTorch alone: as the paper runs it, and as a good engineer would."""

from collections.abc import Callable
from typing import Any

import torch

from mwr.bench.baselines.plain import Plain
from mwr.bench.baselines.restored import restore
from mwr.bench.baselines.tuned import Tuned
from mwr.data.images import Pixels
from mwr.networks.devices import torch_device
from mwr.runtime.predictor import Predictor


def make_baselines(
    model: Predictor, compile: bool
) -> tuple[dict[str, Callable[[Pixels], list[int]]], dict[str, dict[str, Any]]]:
    """Each baseline, from images to ranks, and what to say of it."""
    device = torch_device(model.setup.device)
    torch.set_num_threads(model.options.threads or torch.get_num_threads())
    plain = Plain(restore(model.bundle, device, fold=False))
    tuned = Tuned(restore(model.bundle, device, fold=True), compile)
    common = {"hardware": model.setup.hardware, "versions": {"torch": str(torch.__version__)}}
    return {"plain": plain, "tuned": tuned}, {
        "plain": common | {"backend": "plain", "precision": "fp32", "method": "eager"},
        "tuned": common
        | {"backend": "tuned", "precision": tuned.precision, "method": tuned.method},
    }
