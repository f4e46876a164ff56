"""The rho-regressors: encoders and the heads on top of them."""

import copy
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from msgspec import Struct, field
from torch import Tensor, nn

from mwr.data.labels import Sample
from mwr.data.preprocessing import Preprocessing
from mwr.errors import CheckpointError, InputError, first_line, require
from mwr.method.arrays import Arrays
from mwr.networks.loading import batches

AUTHORS_VGG = "authors-vgg16"
MINI = "mini"
MODULE, ONNX = "module", "onnx"
"""What stands for the backbone where the user brings an `nn.Module`, or an ONNX file."""
_MINI_BLOCKS = ((16,), (32,), (48, 48), (64, 64))


class Architecture(Struct, frozen=True, forbid_unknown_fields=True):
    backbone: str
    features: int
    """The width of a linear layer after the backbone, or 0 for none."""
    hidden: int
    blocks: tuple[tuple[int, ...], ...] = field(default=(), name="stages")
    """The channels of each convolution, in each block of the authors' VGG."""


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
    try:
        backbone: nn.Module = require("timm", "train").create_model(name, **options)
    except Exception as error:
        raise CheckpointError(
            f"the {weights} weights of {name} cannot be loaded ({first_line(error)}): "
            "give --weights FILE with weights for this backbone, or --weights random"
        ) from error
    if name.startswith("vgg"):
        backbone.pre_logits = nn.Identity()  # The paper's feature is the last pooling layer's.
    return backbone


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


class Encoder(nn.Module):
    """uint8 (N, H, W, RGB) images to features."""

    mean: Tensor
    gain: Tensor

    def __init__(self, backbone: nn.Module, features: int, preprocessing: Preprocessing) -> None:
        super().__init__()
        for name, values in (
            ("mean", [255 * mean for mean in preprocessing.mean]),
            ("gain", [1 / (255 * std) for std in preprocessing.std]),
        ):
            self.register_buffer(name, torch.tensor(values).view(1, 3, 1, 1), persistent=False)
        self.backbone = backbone.eval()
        size = preprocessing.size
        try:
            with torch.no_grad():
                width = backbone(torch.zeros(1, 3, size, size)).shape[1]
        except (RuntimeError, AssertionError) as error:
            raise InputError(
                f"the backbone cannot take --size {size}: {first_line(error)}"
            ) from error
        self.neck = nn.Linear(width, features) if features else nn.Identity()
        self.width: int = features or width

    def normalise(self, images: Tensor) -> Tensor:
        # The cast comes first because TensorRT cannot transpose uint8.
        return (images.to(self.mean.dtype).permute(0, 3, 1, 2) - self.mean) * self.gain

    def embed(self, normalised: Tensor) -> Tensor:
        features: Tensor = self.neck(self.backbone(normalised))
        return features

    def forward(self, images: Tensor) -> Tensor:
        return self.embed(self.normalise(images))

    def batches(
        self, samples: Sequence[Sample], preprocessing: Preprocessing, size: int, *more: Any
    ) -> Iterable[Tensor]:
        """What `forward` takes for those samples. `more` goes to `loading.batches`."""
        return batches(samples, preprocessing, size, self.mean.device, *more)


@torch.no_grad()
def encode(encoder: Encoder, samples: Sequence[Sample], preprocessing: Preprocessing) -> Tensor:
    loaded = encoder.batches(samples, preprocessing, 32)
    return torch.cat([encoder(images).float() for images in loaded])


class Head(nn.Module):
    """Rho from the features of (lower reference, upper reference, input)."""

    def __init__(self, width: int, hidden: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.first = nn.Linear(3 * width, hidden)
        self.second = nn.Linear(hidden, hidden)
        self.dropout = nn.Dropout(dropout)
        self.last = nn.Linear(hidden, 1)

    def forward(self, lower: Tensor, upper: Tensor, features: Tensor) -> Tensor:
        return self.finish(self.first(torch.cat([lower, upper, features], dim=-1)))

    def terms(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """What each image adds to the first layer as the lower reference, the upper, or the input.

        A triplet's first layer is then a sum of three rows, with no matrix product.
        """
        lower, upper, own = (features @ part.T for part in self.first.weight.chunk(3, dim=1))
        return lower + self.first.bias, upper, own

    def weights(self) -> Arrays:
        """As a bundle holds them: without the part of the first layer that reads the references."""
        own = {"first": self.first.weight.chunk(3, dim=1)[2].T}
        for name, layer in (("second", self.second), ("last", self.last)):
            own |= {name: layer.weight.T, f"{name}_bias": layer.bias}
        return {name: each.detach().cpu().numpy() for name, each in own.items()}

    def finish(self, first_layer: Tensor) -> Tensor:
        hidden = self.second(first_layer.relu()).relu()
        return torch.tanh(self.last(self.dropout(hidden))).squeeze(-1)


class Regressors(nn.Module):
    """The global head and the local ones, over one shared encoder or one each."""

    def __init__(self, encoders: Sequence[nn.Module], heads: Sequence[Head]) -> None:
        super().__init__()
        self.encoders: Any = nn.ModuleList(encoders)
        self.heads: Any = nn.ModuleList(heads)

    def encoder_of(self, regressor: int) -> int:
        return regressor if len(self.encoders) > 1 else 0


class ModelConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """Enough to build the regressors without their weights."""

    architecture: Architecture
    preprocessing: Preprocessing
    heads: int
    shared: bool

    def build(
        self, weights: str = "random", dropout: float = 0.0, module: nn.Module | None = None
    ) -> Regressors:
        shape, size = self.architecture, self.preprocessing.size
        backbones = (
            make_backbone(shape, size, weights) if module is None else UsersBackbone(module)
            for _ in range(self.encoders)
        )
        encoders = [Encoder(each, shape.features, self.preprocessing) for each in backbones]
        return self.around(encoders, dropout)

    def around(self, encoders: Sequence[Any], dropout: float = 0.0) -> Regressors:
        """These encoders, with new heads."""
        hidden = self.architecture.hidden
        heads = [Head(encoders[0].width, hidden, dropout) for _ in range(self.heads)]
        return Regressors(encoders, heads).eval()

    @property
    def encoders(self) -> int:
        return 1 if self.shared else self.heads
