"""The networks that an encoder can be built on: timm's, the authors' VGG, or the user's own."""

import copy
import re
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from msgspec import Struct, field
from torch import Tensor, nn

from mwr.errors import CheckpointError, InputError, first_line, require

AUTHORS_VGG = "authors-vgg16"
MINI = "mini"
MODULE, ONNX = "module", "onnx"
"""What stands for the backbone where the user brings an `nn.Module`, or an ONNX file."""
_MINI_BLOCKS = ((16,), (32,), (48, 48), (64, 64))

CLIP = "vit_base_patch16_clip_quickgelu_224.openai"
SHORT_NAMES = {
    "clip": CLIP,
    "clip-large": "vit_large_patch14_clip_quickgelu_224.openai",
    "dinov2": "vit_small_patch14_dinov2.lvd142m",
    "dinov2-base": "vit_base_patch14_dinov2.lvd142m",
}
# timm's default for these is a pickle, which not every mirror of the hub serves.
_HUB_FILES = dict.fromkeys((CLIP, SHORT_NAMES["clip-large"]), "open_clip_model.safetensors")
_LARGEST_FOR_PATCHES = 224


class Architecture(Struct, frozen=True, forbid_unknown_fields=True):
    backbone: str
    features: int
    """The width of a linear layer after the backbone, or 0 for none."""
    hidden: int
    blocks: tuple[tuple[int, ...], ...] = field(default=(), name="stages")
    """The channels of each convolution, in each block of the authors' VGG."""
    tokens: bool = False
    """Whether a vision transformer's output is that of `Tokens`."""


class Tokens(nn.Module):
    """A vision transformer's class token and mean patch, from its last block and the third last.

    A frozen one's own output has dropped much that its first task had no use for.
    """

    def __init__(self, transformer: Any) -> None:
        super().__init__()
        self.transformer = transformer

    def forward(self, images: Tensor) -> Tensor:
        blocks = self.transformer.forward_intermediates(
            images,
            [-3, -1],
            return_prefix_tokens=True,
            norm=True,
            output_fmt="NLC",
            intermediates_only=True,
        )
        return torch.cat(
            [each for patches, first in blocks for each in (first[:, 0], patches.mean(1))], 1
        )


def patch_size(name: str) -> int | None:
    """Of a plain vision transformer with a class token. It takes any whole number of patches."""
    found = re.match(r"vit_[a-z]+_patch(\d+)_(?!.*(gap|siglip|rope|map))", name)
    return int(found[1]) if found else None


def suitable_size(name: str, defaults: dict[str, Any], side: float) -> int:
    """The backbone's own size, or where it can take it, less for smaller images."""
    size = int(defaults["input_size"][-1])
    if patch := patch_size(name):
        return max(64, int(min(size, side, _LARGEST_FOR_PATCHES))) // patch * patch
    return size if defaults.get("fixed_input_size") else min(size, max(64, int(side) // 16 * 16))


def _vgg(blocks: Sequence[Sequence[int]]) -> nn.Module:
    """A VGG with batch norm, under the names that the authors' checkpoints use."""
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    channels = 3
    for s, widths in enumerate(blocks, 1):
        block = layers[f"stage{s}"] = nn.Sequential()
        for u, width in enumerate(widths, 1):
            conv = nn.Conv2d(channels, width, 3, padding=1, bias=False)
            unit = OrderedDict(conv=conv, bn=nn.BatchNorm2d(width), relu=nn.ReLU(inplace=True))
            block.add_module(f"unit{u}", nn.Sequential(unit))
            channels = width
        block.add_module("pool", nn.MaxPool2d(2))
    layers.update(mean=nn.AdaptiveAvgPool2d(1), flat=nn.Flatten())
    return nn.Sequential(layers)


def backbone_defaults(name: str) -> dict[str, Any]:
    """A backbone's own preprocessing and licence, in timm's terms."""
    if name == MINI:
        plain = {"mean": (0.5,) * 3, "std": (0.25,) * 3, "interpolation": "bilinear"}
        return {"input_size": (3, 64, 64), "crop_pct": 0.9, **plain}
    if name in (MODULE, ONNX):
        imagenet = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
        return backbone_defaults(MINI) | imagenet | {"input_size": (3, 224, 224)}
    timm = require("timm", "train")
    if not timm.is_model(name):
        raise InputError(f"'{name}' is not a timm model or '{MINI}'; see timm.list_models()")
    try:
        return dict(timm.get_pretrained_cfg(name).to_dict())
    except RuntimeError as error:
        raise InputError(f"backbone '{name}': {first_line(error)}") from error


def make_backbone(architecture: Architecture, size: int, weights: str = "random") -> nn.Module:
    """`weights` is `random`, `pretrained` or a file."""
    name = architecture.backbone
    if weights not in ("random", "pretrained") and not Path(weights).is_file():
        raise CheckpointError(f"the weights file {weights} does not exist")
    if name in (AUTHORS_VGG, MINI):
        if weights not in ("random", "pretrained"):
            raise InputError(f"'{name}' takes no weights file; start from a run with --init")
        return _vgg(architecture.blocks or _MINI_BLOCKS)
    options: dict[str, Any] = {"num_classes": 0, "pretrained": weights != "random"}
    if backbone_defaults(name).get("fixed_input_size"):
        options["img_size"] = size
    if weights not in ("random", "pretrained"):
        options["pretrained_cfg_overlay"] = {"file": weights}
    elif name in _HUB_FILES:
        options["pretrained_cfg_overlay"] = {"hf_hub_filename": _HUB_FILES[name]}
    try:
        backbone: nn.Module = require("timm", "train").create_model(name, **options)
    except Exception as error:
        raise CheckpointError(
            f"the {weights} weights of {name} cannot be loaded ({first_line(error)}): "
            "give --weights FILE with weights for this backbone, or --weights random"
        ) from error
    if name.startswith("vgg"):
        backbone.pre_logits = nn.Identity()  # The paper's feature is the last pooling layer's.
    return Tokens(backbone) if architecture.tokens else backbone


class UsersBackbone(nn.Module):
    """A copy of the user's module. It gets plain NCHW memory, which `Tensor.view` needs."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = copy.deepcopy(module).cpu()

    def forward(self, images: Tensor) -> Tensor:
        found = self.module(images.contiguous())
        if not isinstance(found, Tensor) or found.ndim < 2 or set(found.shape[2:]) - {1}:
            what = tuple(found.shape) if isinstance(found, Tensor) else f"a {type(found).__name__}"
            raise InputError(f"the encoder must return a tensor of shape (N, F), not {what}")
        return found.flatten(1)
