"""What a training run can be told."""

import math
from dataclasses import dataclass
from typing import Any

from mwr.bundle.subject import PICTURES, Subject
from mwr.data.images.bit_depth import BitsOption
from mwr.errors import InputError
from mwr.faces.options import DetectorOption
from mwr.files import PathLike
from mwr.networks.options import ThreadsOption
from mwr.options import DeviceOption, option

AUGMENTATIONS = ("none", "flip", "paper", "photo", "scan", "poor")

RECIPES: dict[str, dict[str, Any]] = {
    "default": {"refit": True},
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
        "refit": False,
    },
}


def _numbers(help: str, metavar: str, **about: Any) -> Any:
    return option(None, help, metavar, each=float, commas=True, **about)


@dataclass(frozen=True)
class Settings(Subject, BitsOption):
    """What a run stores, and is resumed with. None leaves a value to be chosen from the data."""

    backbone: str = option(
        "resnet18.a1_in1k", "A timm model, clip, clip-large, dinov2, dinov2-base or mini."
    )
    frozen: bool = option(
        False, "Encode each image once, and fit the heads. With it, the default backbone is clip."
    )
    weights: str = option("pretrained", "The backbone's first weights.", "pretrained|random|FILE")
    init: str | None = option(None, "Start from its architecture and weights.", "RUN|BUNDLE")
    mean: tuple[float, ...] | None = _numbers("Subtracted from pixels of 0 to 1.", "R,G,B")
    std: tuple[float, ...] | None = _numbers("What they are then divided by.", "R,G,B", least=1e-6)
    size: int | None = option(None, "The side of the encoder's input.", "PIXELS", least=16)
    crop: float | None = option(None, "How much of an image's side it shows.", least=0.25, most=1)
    features: int = option(128, "The features' length; 0 keeps the backbone's.", least=0)
    hidden: int = option(256, "The width of the heads.", least=1)
    encoders: str = option("shared", "One for all, or one each.", choices=("shared", "separate"))
    warm_locals: bool = option(
        True, "Start local encoders from the global.", opposite="cold_locals"
    )
    scheme: str | None = option(None, "Of the windows.", choices=("geometric", "arithmetic"))
    tau: float | None = option(None, "Half a window, in ranks or in log ranks.")
    alpha: int | None = option(None, "How far beyond its group a local regressor trains.")
    groups: str | None = option(None, "none, geometric:L, equal:L, a preset, or like 0-4,3-9.")
    wide_pairs: bool = option(False, "Also train on wider pairs.")
    epochs: int | None = option(None, "For each encoder. Raise it to go on with a run.", least=1)
    batch: int | None = option(None, "Images in a step, for each process.", least=3)
    triplets: int = option(1024, "The most for each head in a step.", least=1)
    lr: float = option(1e-3, "The encoder's learning rate; 0 freezes it.", least=0)
    head_lr: float = option(3e-4, "The heads' learning rate.", least=0)
    weight_decay: float = option(0.05, "AdamW's.", least=0)
    schedule: str = option("cosine", "Of the learning rates.", choices=("cosine", "constant"))
    auxiliary: float = option(1.0, "The weight of a plain regression loss.", least=0)
    consistency: float = option(0.0, "How much two views of an image must agree.", least=0)
    dropout: float = option(0.0, "Before a head's last layer.", least=0, most=0.999)
    augment: str = option("paper", "Random changes to each image.", choices=AUGMENTATIONS)
    balance: float = option(0.0, "How far to even out the ranks' shares.", least=0, most=1)
    list_weights: tuple[float, ...] | None = _numbers("Each list's share of an epoch.", "A,B")
    refit: bool | None = option(
        None, "End by fitting the heads on every window.", opposite="no_refit"
    )
    copies: float | None = option(
        None,
        "Augmented copies of each image for that fit. Default: 1, or 0 above 10,000 images.",
        least=0,
        most=20,
    )
    faces: bool = option(False, "Align each image's largest face, whatever they show.")
    validation: float = option(0.1, "The share that is held out.", least=1e-6, most=0.999)
    split_by: str | None = option(None, "Keep rows with one value here on one side.", "COLUMN")
    seed: int = option(0, "Of all that is random.", least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.frozen and self.refit is False:
            raise InputError(
                "--frozen only fits the heads: leave out --no-refit and --recipe paper"
            )
        if self.faces and self.subject == PICTURES:
            raise InputError("--faces trains on faces: leave out --subject pictures")
        for name, given in (("mean", self.mean), ("std", self.std)):
            if given is not None and (len(given) != 3 or not all(map(math.isfinite, given))):
                raise InputError(f"{name} is three numbers, for red, green and blue, not {given}")
        if not all(0 < each < math.inf for each in self.list_weights or ()):
            raise InputError(f"the lists' weights must be above 0, not {self.list_weights}")


@dataclass(frozen=True)
class TrainOptions(DeviceOption, DetectorOption, ThreadsOption):
    """What a run does not store."""

    recipe: str = option("default", "A set of defaults for the settings.", choices=tuple(RECIPES))
    validation_list: PathLike | None = option(None, "Hold out nothing; validate on this.", "LIST")
