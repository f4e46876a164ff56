"""What a bundle says about itself. docs/bundle.md describes the format."""

import math
from pathlib import Path
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from mwr.data.images.preprocessing import Preprocessing
from mwr.files import write_json
from mwr.method.arrays import Array
from mwr.method.correction import Correction
from mwr.method.regressors import Method
from mwr.method.units import Rank, Units

BUNDLE_FORMAT = 4
MANIFEST, DISTRIBUTION = "manifest.json", "distribution.npz"
RECIPE, THIN_GRAPH = "thin.json", "encoder.thin.onnx"
PRECISIONS = ("fp32", "fp16", "bf16", "int8")
ON_ANY_CPU = ("fp32", "fp16", "int8-cpu")


class Scores(Struct, frozen=True, forbid_unknown_fields=True):
    """How a lower precision did on labelled images, beside the most exact one."""

    images: int
    mae: float
    exact_mae: float
    changed: float
    """The share of the ranks that differ."""
    far: float
    """The share that differ by more than `exact_mae`."""
    speed: float | None
    """For INT8 and BF16 on a CPU: how many times faster it was, on the machine that made it."""


class Variant(Struct, frozen=True, forbid_unknown_fields=True):
    """The files of a bundle that make up the model in one precision."""

    precision: str
    device: str
    """`any`, or `cpu` or `cuda` for the two forms of INT8. BF16 is for `cpu`."""
    encoders: tuple[str, ...]
    heads: tuple[str, ...]
    references: str
    scores: Scores | None = None
    auto: bool = True
    """Whether `--precision auto` may take it."""

    @property
    def form(self) -> str:
        return self.precision if self.device == "any" else f"{self.precision}-{self.device}"

    @property
    def files(self) -> tuple[str, ...]:
        return (*self.encoders, *self.heads, self.references)


class Calibration(Struct, frozen=True, forbid_unknown_fields=True):
    """Of the distribution, whose weights are in a file of their own."""

    coverage: float
    images: int
    tail: float
    """An interval leaves out at most this much probability at each end."""
    sources: tuple[str, ...] = ()
    """What it draws on besides the result itself: the `table`, a small `head`, or both."""


class Intervals(Struct, frozen=True, forbid_unknown_fields=True):
    """Those of formats 1 and 2, whose width depends on the rank alone."""

    coverage: float
    images: int
    half_widths: tuple[float, ...]
    """One for each integer from the least rank to the greatest."""

    def around(self, values: Array, ranks: Array, method: Method) -> Array:
        """The least and greatest rank within the half-width of each value. They hold its rank."""
        (lowest, highest), step = method.ranks, method.rank_step
        half = np.take(self.half_widths, ranks - lowest)
        low = lowest + np.ceil((values - half - lowest) / step) * step
        high = lowest + np.floor((values + half - lowest) / step) * step
        ends: Array = np.stack([np.minimum(low, ranks), np.maximum(high, ranks)], axis=1)
        return ends.astype(np.int64).clip(lowest, highest)


class Manifest(Struct, frozen=True, forbid_unknown_fields=True):
    format_version: int
    method: Method
    preprocessing: Preprocessing
    features: int
    """The length of an encoder's output."""
    classes: tuple[str, ...]
    variants: tuple[Variant, ...]
    intervals: Intervals | None
    provenance: dict[str, Any]
    checksums: dict[str, str]
    units: Units = Units()
    correction: Correction | None = None
    subject: Literal["faces", "pictures"] | None = None
    """None for an older bundle, which finds faces only when it is told to."""
    label: str | None = None
    unit: str | None = None
    distribution: Calibration | None = None
    terms: str | None = None
    """What its maker says that it may be used for."""

    def __post_init__(self) -> None:
        lowest, highest = self.method.ranks
        encoders = [regressor.encoder for regressor in self.method.regressors]
        if encoders not in ([0] * len(encoders), list(range(len(encoders)))):
            raise ValueError("the regressors must share one encoder, or each have its own")
        if not self.variants or not all(
            variant.precision in PRECISIONS
            and (len(variant.encoders), len(variant.heads)) == (max(encoders) + 1, len(encoders))
            and set(variant.files) <= set(self.checksums)
            for variant in self.variants
        ):
            raise ValueError("the graphs do not match the regressors")
        if not any(each.auto and each.form in ON_ANY_CPU for each in self.variants):
            raise ValueError("it has no precision for auto to take")
        if any(name.startswith(".") or set(name) & set("/\\:") for name in self.checksums):
            raise ValueError("a file lies outside the bundle")
        if self.classes and not 0 <= lowest <= highest < len(self.classes):
            raise ValueError("the classes do not match the ranks")
        if self.intervals and len(self.intervals.half_widths) != highest - lowest + 1:
            raise ValueError("the intervals do not match the ranks")
        if self.distribution and (
            DISTRIBUTION not in self.checksums or not 0 <= self.distribution.tail <= 0.5
        ):
            raise ValueError("the distribution lacks its file, or its tail is not a share")
        if self.units and (lowest, highest) != (0, len(self.units.values) - 1):
            raise ValueError("the units do not match the ranks")
        if self.correction and (
            len(self.correction.values) != highest - lowest + 1
            or len(self.correction.weights) != self.features
            or not all(map(math.isfinite, self.correction.values + self.correction.weights))
        ):
            raise ValueError("the correction does not match the ranks and the features")

    @property
    def span(self) -> tuple[Rank, ...]:
        """The least and the greatest rank, in the user's unit."""
        return tuple(map(self.units.rank, self.method.ranks))

    @property
    def scale_ranks(self) -> list[Rank]:
        """The ranks that the probabilities are of, in rising order and in the user's unit."""
        ranks: list[Rank] = self.units.rank(self.method.steps).tolist()
        return ranks

    @property
    def coverage(self) -> float | None:
        """The share of true ranks that the intervals hold. None where there are no intervals."""
        source = self.distribution or self.intervals
        return source.coverage if source else None

    @property
    def precisions(self) -> list[str]:
        return list(dict.fromkeys(variant.precision for variant in self.variants))


class Recipe(Struct, frozen=True, forbid_unknown_fields=True):
    """How a thin bundle gets the weights that its encoder lacks."""

    repository: str
    file: str
    """A safetensors file of that repository on Hugging Face."""
    sha256: str
    megabytes: int
    keys: dict[str, str]
    """For each weight that the graph lacks, its name in that file."""
    int8_layers: list[str]
    int8_offset: list[float]
    revision: str | None = None


def is_bundle(path: Path) -> bool:
    return (path / MANIFEST).is_file()


def write_manifest(folder: Path, manifest: Manifest) -> None:
    write_json(folder / MANIFEST, manifest)
