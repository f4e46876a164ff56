"""What a training run can be told, and how its reference pairs are chosen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypedDict

from mwr.compat import aliases
from mwr.data.depth import check_bits
from mwr.errors import InputError
from mwr.files import PathLike

AUGMENTATIONS = ("none", "flip", "paper", "photo", "scan")

RECIPES: dict[str, dict[str, Any]] = {
    "default": {},
    # Section 4.1 of the paper. The epochs are from its Table 7, the dropout from the authors' code.
    "paper": {
        "backbone": "vgg16_bn",
        "size": 224,
        "features": 0,
        "hidden": 512,
        "encoders": "separate",
        "warm_locals": False,
        "epochs": 130,
        "batch": 18,
        "lr": 1e-4,
        "head_lr": 1e-4,
        "weight_decay": 0.0,
        "schedule": "constant",
        "auxiliary": 0.0,
        "dropout": 0.8,
    },
}


class TorchModule(Protocol):
    """A `torch.nn.Module` that takes normalised float images of shape (N, 3, size, size), and
    returns a vector for each.
    """

    def state_dict(self) -> Any: ...


@dataclass(frozen=True)
class Settings:
    """A run's settings, as one object. Each field is the option of `mwr train` with that name.

    None leaves a value to be chosen from the data. The learning rates are stored as `rate` and
    `head_rate`, and can also be given and read as `lr` and `head_lr`.
    """

    backbone: str = "resnet18.a1_in1k"
    weights: str = "pretrained"
    init: str | None = None
    size: int | None = None
    features: int = 128
    hidden: int = 256
    encoders: str = "shared"
    warm_locals: bool = True
    scheme: str | None = None
    tau: float | None = None
    alpha: int | None = None
    groups: str | None = None
    wide_pairs: bool = False
    epochs: int | None = None
    batch: int | None = None
    triplets: int = 1024
    rate: float = 1e-3
    head_rate: float = 3e-4
    weight_decay: float = 0.05
    schedule: str = "cosine"
    auxiliary: float = 1.0
    dropout: float = 0.0
    augment: str = "paper"
    faces: bool = False
    validation: float = 0.1
    seed: int = 0
    balance: float = 0.0
    crop: float | None = None
    split_by: str | None = None
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    list_weights: tuple[float, ...] | None = None
    bits: int | None = None
    consistency: float = 0.0

    @property
    def lr(self) -> float:
        return self.rate

    @property
    def head_lr(self) -> float:
        return self.head_rate

    @classmethod
    def from_recipe(cls, recipe: str, **changes: Any) -> "Settings":
        """The settings of the recipe `default` or `paper`, with some changed."""
        if recipe not in RECIPES:
            raise InputError(f"the recipe is one of {', '.join(RECIPES)}, not '{recipe}'")
        return replace(cls(**RECIPES[recipe]), **changes)

    def __post_init__(self) -> None:
        for name, choices in (
            ("encoders", ("shared", "separate")),
            ("schedule", ("cosine", "constant")),
            ("augment", AUGMENTATIONS),
        ):
            if getattr(self, name) not in choices:
                raise InputError(f"{name} is one of {', '.join(choices)}")
        least = {"size": 16, "hidden": 1, "epochs": 1, "batch": 3, "triplets": 1}
        zero = ["features", "lr", "head_lr", "weight_decay", "auxiliary", "dropout", "seed"]
        zero += ["consistency"]
        for name, bound in {**least, **dict.fromkeys(zero, 0)}.items():
            value = getattr(self, name)
            if value is not None and not value >= bound:
                raise InputError(f"{name} must be at least {bound}, not {value}")
        if not (0 < self.validation < 1 and self.dropout < 1):
            raise InputError("validation and dropout are shares between 0 and 1")
        check_bits(self.bits)
        if not 0 <= self.balance <= 1:
            raise InputError(f"balance is from 0 to 1, not {self.balance}")
        if self.crop is not None and not 0.25 <= self.crop <= 1:
            raise InputError(f"crop is a share of the side from 0.25 to 1, not {self.crop}")
        for name, floor in (("mean", -math.inf), ("std", 0)):
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, tuple(map(float, given)))
                if len(given) != 3 or not all(floor < each < math.inf for each in given):
                    raise InputError(
                        f"{name} is three numbers, for red, green and blue, not {given}"
                    )
        if (weights := self.list_weights) is not None:
            object.__setattr__(self, "list_weights", tuple(map(float, weights)))
            if not all(0 < each < math.inf for each in weights):
                raise InputError(f"the lists' weights must be above 0, not {weights}")


Settings.__init__ = aliases(lr="rate", head_lr="head_rate")(Settings.__init__)  # type: ignore[method-assign]


class SettingChanges(TypedDict, total=False):
    """The settings, as keywords of `train`."""

    backbone: str
    weights: PathLike
    init: PathLike | None
    size: int | None
    features: int
    hidden: int
    encoders: str
    warm_locals: bool
    scheme: str | None
    tau: float | None
    alpha: int | None
    groups: str | None
    wide_pairs: bool
    epochs: int | None
    batch: int | None
    triplets: int
    lr: float
    head_lr: float
    weight_decay: float
    schedule: str
    auxiliary: float
    dropout: float
    augment: str
    faces: bool
    validation: float
    seed: int
    balance: float
    crop: float | None
    split_by: str | None
    mean: Sequence[float] | None
    std: Sequence[float] | None
    list_weights: Sequence[float] | None
    bits: int | None
    consistency: float


@dataclass(frozen=True)
class Selection:
    """How each window's pair of references is picked. `export` also takes these as keywords."""

    gamma: str = "least"
    """Which pair to take, by its error: `least`, `random` or `greatest`."""
    candidates: int = 256
    """A window with at most this many pairs is searched exactly, any other by a sample of them."""
    scorers: int = 1024
    """The most images that score a pair in a sampled search."""
    seed: int = 0

    def __post_init__(self) -> None:
        if self.gamma not in ("least", "random", "greatest"):
            raise InputError(f"gamma is least, random or greatest, not '{self.gamma}'")
        if min(self.candidates, self.scorers) < 1 or self.seed < 0:
            raise InputError("the search needs at least one candidate, and a seed of 0 or more")
