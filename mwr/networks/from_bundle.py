"""A bundle's weights, put back into the PyTorch modules that they came from."""

from pathlib import Path

import msgspec
import onnx
import torch
from torch import Tensor, nn

from mwr.bundle.manifest import Variant
from mwr.bundle.reader import Bundle
from mwr.errors import BundleError
from mwr.graphs.models import weights_of
from mwr.networks.backbones import MODULE, ONNX, Architecture
from mwr.networks.modules import Encoder, Head, ModelConfig

_RIDGE = 1e-3


def float_variant(bundle: Bundle) -> Variant:
    variants = bundle.variants("any", "auto", ("fp32", "fp16"))
    if not variants:
        raise BundleError(f"{bundle.path} holds int8 only, and PyTorch needs fp32 or fp16")
    return variants[0]


def architecture_of(bundle: Bundle) -> Architecture:
    try:
        return msgspec.convert(bundle.manifest.provenance.get("architecture"), Architecture)
    except msgspec.ValidationError as error:
        raise BundleError(f"the provenance of {bundle.path} names no architecture") from error


@torch.no_grad()
def restore_encoders(bundle: Bundle, fold: bool) -> list[Encoder]:
    """Empty if they cannot be restored. With `fold`, batch norms stay inside their convolutions."""
    variant, architecture = float_variant(bundle), architecture_of(bundle)
    if architecture.backbone in (MODULE, ONNX):
        return []
    config = ModelConfig(architecture, bundle.manifest.preprocessing, len(variant.encoders), False)
    encoders, arrays = list(config.build().encoders), bundle.arrays(variant)
    for index, (encoder, name) in enumerate(zip(encoders, variant.encoders, strict=True)):
        _fill(encoder, _weights(bundle.file(name)), fold)
        found = encoder(torch.from_numpy(arrays["probe_image"][None]))
        expected = torch.from_numpy(arrays[f"probe_features_{index}"])
        if not (found - expected).norm() <= 0.02 * expected.norm():
            return []
    return encoders


@torch.no_grad()
def restore_heads(bundle: Bundle) -> list[Head]:
    """A bundle lacks the weights that read a window's references, and holds only their result.

    So those are fitted to that result. They are near enough to go on training from.
    """
    manifest, variant = bundle.manifest, float_variant(bundle)
    arrays, width, heads = bundle.arrays(variant), manifest.features, []
    references, ranks = torch.from_numpy(arrays["references"]), torch.from_numpy(arrays["ranks"])
    for index, regressor in enumerate(manifest.method.regressors):
        terms = torch.from_numpy(arrays[f"window_terms_{index}"])
        head, weights = Head(width, terms.shape[1]), _weights(bundle.file(variant.heads[index]))
        for key, layer in (("second", head.second), ("last", head.last)):
            layer.load_state_dict({"weight": weights[key].T, "bias": weights[f"{key}_bias"]})
        ends = [(w.lower_reference.index, w.upper_reference.index) for w in regressor.windows]
        if not index:
            pairs = references[torch.tensor(ends)]
        else:
            # Only the global references are stored. The mean at a rank stands in for a local one.
            gaps = torch.tensor([(w.lower, w.upper) for w in regressor.windows])[..., None] - ranks
            nearest = (gaps.abs() == gaps.abs().amin(-1, keepdim=True)).float()
            pairs = nearest @ references / nearest.sum(-1, keepdim=True) * (not regressor.encoder)
        fitted, bias = ridge_fit(pairs.flatten(1), terms)
        head.first.load_state_dict(
            {"weight": torch.cat([fitted, weights["first"]]).T, "bias": bias}
        )
        heads.append(head)
    return heads


def ridge_fit(inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """The weights and the bias of a linear layer."""
    centred = (inputs - inputs.mean(0)).double()
    gram = centred @ centred.T
    penalty = (_RIDGE * gram.trace() + 1e-9) * torch.eye(len(gram), device=gram.device)
    weights = (centred.T @ torch.linalg.solve(gram + penalty, targets.double())).float()
    return weights, targets.mean(0) - inputs.mean(0) @ weights


@torch.no_grad()
def unfold_norms(encoder: nn.Module, images: Tensor) -> None:
    """Give each batch norm the statistics of these images, without changing what it computes.

    Export folded the trained ones away. Training normalises by each batch's own, and would
    otherwise undo all that the encoder has learnt.
    """

    def measure(norm: nn.BatchNorm2d, inputs: tuple[Tensor, ...]) -> None:
        variance, mean = torch.var_mean(inputs[0], (0, 2, 3))
        old_mean, old_variance = norm.get_buffer("running_mean"), norm.get_buffer("running_var")
        gain = norm.weight / (old_variance + norm.eps).sqrt()
        norm.bias.add_(gain * (mean - old_mean))
        norm.weight.copy_(gain * (variance + norm.eps).sqrt())
        old_mean.copy_(mean)
        old_variance.copy_(variance)

    norms = [each for each in encoder.modules() if isinstance(each, nn.BatchNorm2d)]
    hooks = [norm.register_forward_pre_hook(measure) for norm in norms]
    encoder.eval()(images)
    for hook in hooks:
        hook.remove()


def _weights(graph: Path) -> dict[str, Tensor]:
    stored = weights_of(onnx.load(graph)).items()
    return {name.removeprefix("encoder."): torch.tensor(each).float() for name, each in stored}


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
