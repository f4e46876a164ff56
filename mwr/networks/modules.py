"""The rho-regressors: encoders and the heads on top of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from msgspec import Struct
from torch import Tensor, nn

from mwr.data.images.preprocessing import Preprocessing
from mwr.data.lists.samples import Sample
from mwr.errors import InputError, first_line
from mwr.method.arrays import Arrays
from mwr.networks.backbones import Architecture, UsersBackbone, make_backbone
from mwr.networks.loading import batches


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
        self.trunk_width, self.width = int(width), int(features or width)

    def normalise(self, images: Tensor) -> Tensor:
        # The cast comes first because TensorRT cannot transpose uint8.
        return (images.to(self.mean.dtype).permute(0, 3, 1, 2) - self.mean) * self.gain

    def trunk(self, images: Tensor) -> Tensor:
        """The backbone's output, from which `top` makes the features."""
        outputs: Tensor = self.backbone(self.normalise(images))
        return outputs

    def top(self, outputs: Tensor) -> Tensor:
        features: Tensor = self.neck(outputs)
        return features

    def embed(self, normalised: Tensor) -> Tensor:
        return self.top(self.backbone(normalised))

    def forward(self, images: Tensor) -> Tensor:
        return self.embed(self.normalise(images))


@torch.no_grad()
def encode(encoder: Encoder, samples: Sequence[Sample], preprocessing: Preprocessing) -> Tensor:
    loaded = batches(samples, preprocessing, 32, encoder.mean.device)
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

    def logit(self, first_layer: Tensor) -> Tensor:
        """Rho before its tanh."""
        logit: Tensor = self.last(self.dropout(self.second(first_layer.relu()).relu())).squeeze(-1)
        return logit

    def finish(self, first_layer: Tensor) -> Tensor:
        return self.logit(first_layer).tanh()


@dataclass(frozen=True)
class RankMeans:
    """What heads that were fitted on every window compare an image with."""

    ranks: Tensor
    """Those that had images, in rising order."""
    features: list[Tensor]
    """For each encoder, the mean features of each of those ranks."""

    def at(self, encoder: int, ranks: Sequence[int]) -> Tensor:
        return self.features[encoder][torch.searchsorted(self.ranks, self.ranks.new_tensor(ranks))]


class Regressors(nn.Module):
    """The global head and the local ones, over one shared encoder or one each."""

    def __init__(self, encoders: Sequence[nn.Module], heads: Sequence[Head]) -> None:
        super().__init__()
        self.encoders: Any = nn.ModuleList(encoders)
        self.heads: Any = nn.ModuleList(heads)
        self.means: RankMeans | None = None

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
