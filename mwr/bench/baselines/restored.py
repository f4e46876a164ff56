"""A bundle's weights, put back into the PyTorch modules that they came from."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import onnx
import torch
from torch import Tensor, nn

from mwr.bundle.manifest import Manifest
from mwr.bundle.reader import Bundle
from mwr.errors import BundleError
from mwr.train.networks import Architecture, Encoder, ModelConfig, Regressors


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


@torch.no_grad()
def restore(bundle: Bundle, device: torch.device, fold: bool) -> Restored:
    """With `fold`, batch norms go into their convolutions. Without, they run as trained ones do."""
    manifest = bundle.manifest
    variants = bundle.variants("any", "auto", ("fp32", "fp16"))
    if not variants:
        raise BundleError("the baselines need a bundle with fp32 or fp16")
    variant = variants[0]
    architecture = msgspec.convert(manifest.provenance["architecture"], Architecture)
    shared = len(variant.encoders) == 1
    model = ModelConfig(architecture, manifest.preprocessing, len(variant.heads), shared).build()
    arrays = {name: torch.from_numpy(array) for name, array in bundle.arrays(variant).items()}
    for index, (encoder, name) in enumerate(zip(model.encoders, variant.encoders, strict=True)):
        _fill(encoder, _weights(bundle.file(name)), fold)
        expected = arrays[f"probe_features_{index}"]
        if not (encoder(arrays["probe_image"][None]) - expected).norm() <= 0.02 * expected.norm():
            raise BundleError(
                f"{architecture.backbone} cannot be put back in PyTorch: leave out --baselines"
            )
    for head, name in zip(model.heads, variant.heads, strict=True):
        weights = _weights(bundle.file(name))
        head.first.weight[:, -manifest.features :] = weights["first"].T
        for key, layer in (("second", head.second), ("last", head.last)):
            layer.load_state_dict({"weight": weights[key].T, "bias": weights[f"{key}_bias"]})
    model.requires_grad_(False).to(device)
    return Restored(manifest, model, {k: v.to(device) for k, v in arrays.items()}, device)


def _weights(graph: Path) -> dict[str, Tensor]:
    return {
        each.name.removeprefix("encoder."): torch.tensor(onnx.numpy_helper.to_array(each)).float()
        for each in onnx.load(graph).graph.initializer
    }


def _fill(encoder: Encoder, weights: dict[str, Tensor], fold: bool) -> None:
    """The graph has each batch norm folded into the convolution before it."""
    encoder.load_state_dict(weights, strict=False)
    convolution, bias = None, None
    for name, module in list(encoder.named_modules()):
        if isinstance(module, nn.Conv2d):
            convolution, bias = module, weights.get(f"{name}.weight_bias")
        elif isinstance(module, nn.BatchNorm2d) and f"{name}.running_var" not in weights:
            module.reset_parameters()
            module.get_buffer("running_var").fill_(1 - module.eps)
            if convolution is None or bias is None:
                continue
            if fold and type(module) is nn.BatchNorm2d:
                convolution.bias = nn.Parameter(bias)
                encoder.set_submodule(name, nn.Identity())
            else:
                module.bias.copy_(bias)
