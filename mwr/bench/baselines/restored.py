"""A bundle in PyTorch, with what the baselines need beside its networks."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mwr.bundle.manifest import Manifest
from mwr.bundle.reader import Bundle
from mwr.errors import BundleError
from mwr.networks.from_bundle import float_variant, restore_encoders, restore_heads
from mwr.networks.modules import Regressors


@dataclass(frozen=True)
class Restored:
    manifest: Manifest
    model: Regressors
    arrays: dict[str, Tensor]
    device: torch.device

    def rho(self, index: int, features: Tensor, columns: slice = slice(None)) -> Tensor:
        """For each image and window. A bundle holds a pair only as its share of the first layer."""
        head, terms = self.model.heads[index], self.arrays[f"window_terms_{index}"][columns]
        own = features @ head.first.weight[:, -features.shape[1] :].T
        rho: Tensor = head.finish(own[:, None] + terms)
        return rho


def restore(bundle: Bundle, device: torch.device, fold: bool) -> Restored:
    """With `fold`, batch norms go into their convolutions. Without, they run as trained ones do."""
    encoders = restore_encoders(bundle, fold)
    if not encoders:
        raise BundleError(
            "this bundle's encoder cannot be put back in PyTorch: leave out --baselines"
        )
    model = Regressors(encoders, restore_heads(bundle)).eval().requires_grad_(False).to(device)
    arrays = bundle.arrays(float_variant(bundle))
    tensors = {k: torch.from_numpy(v).to(device) for k, v in arrays.items() if k != "files"}
    return Restored(bundle.manifest, model, tensors, device)
