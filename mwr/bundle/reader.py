"""A bundle on disk: its manifest, and its files, each held to its checksum.

The rest of the code sees only today's format. What an older manifest lacks has a default in
`Manifest`, which keeps its results as they were.
"""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from mwr.bundle.familiarity import familiarity_arrays
from mwr.bundle.installed import locate
from mwr.bundle.manifest import (
    BUNDLE_FORMAT,
    DISTRIBUTION,
    MANIFEST,
    PRECISIONS,
    RECIPE,
    Manifest,
    Recipe,
    Variant,
)
from mwr.errors import BackendError, BundleError, brief, first_line
from mwr.files import PathLike, checksum
from mwr.method.arrays import Arrays
from mwr.method.distribution import Distribution
from mwr.method.regressors import GLOBAL

_AGAIN = "copy the bundle again, or export it again"


class Bundle:
    def __init__(self, path: PathLike) -> None:
        folder = locate(path)
        self.path, self.manifest = folder.absolute(), _read_manifest(folder)
        self._verified: set[str] = set()
        self.recipe = _read_recipe(folder / RECIPE) if (folder / RECIPE).exists() else None

    @property
    def files(self) -> list[str]:
        """A thin bundle lacks those of its encoder."""
        lacking = {each.encoders[0] for each in self.manifest.variants if self.recipe}
        return [name for name in self.manifest.checksums if name not in lacking]

    def file(self, name: str) -> Path:
        path = self.path / name
        if name not in self._verified:
            if not path.is_file():
                raise BundleError(f"{path} is missing: {_AGAIN}")
            if checksum(path) != self.manifest.checksums[name]:
                raise BundleError(f"{path} is damaged, its checksum differs: {_AGAIN}")
            self._verified.add(name)
        return path

    def verify(self) -> None:
        for name in self.files:
            self.file(name)

    def arrays(self, variant: Variant) -> Arrays:
        """The references, the window terms and the probe."""
        with np.load(self.file(variant.references), allow_pickle=False) as stored:
            return completed(dict(stored), self.manifest)

    def distribution(self) -> Distribution | None:
        method, calibration = self.manifest.method, self.manifest.distribution
        if not calibration:
            return None
        with np.load(self.file(DISTRIBUTION), allow_pickle=False) as stored:
            return Distribution(method, stored["weights"], calibration.tail)

    def variants(self, device: str, precision: str, fastest: Sequence[str]) -> list[Variant]:
        """Those that suit a backend, which runs the precisions in `fastest`, in that order."""
        self.check_precision(precision)
        held = [each for each in self.manifest.variants if precision in ("auto", each.precision)]
        usable = [each for each in held if each.device in ("any", device)]
        if precision != "auto" and not usable:
            raise BackendError(
                f"{self.path} holds {precision} for {held[0].device} only, and not for {device}: "
                "choose another --precision"
            )
        if precision == "bf16" and precision not in fastest:
            raise BackendError("bf16 runs only on --backend openvino: choose another --precision")
        return [
            variant
            for wanted in fastest
            for variant in usable
            if variant.precision == wanted and (precision != "auto" or variant.auto)
        ]

    def check_precision(self, precision: str) -> None:
        if precision not in ("auto", *self.manifest.precisions):
            raise BundleError(
                f"{self.path} holds {' and '.join(self.manifest.precisions)} only: "
                + (
                    "export its run again"
                    if PRECISIONS.index(precision) < PRECISIONS.index(self.manifest.precisions[0])
                    else f"mwr export BUNDLE --precision {precision} --references LIST adds it"
                )
            )


def head_constants(arrays: Arrays, regressor: int) -> Arrays:
    """A head graph's inputs other than the features. The global head also finds the neighbours."""
    constants = {"window_terms": arrays[f"window_terms_{regressor}"]}
    if not regressor:
        constants |= {name: arrays[name] for name in ("references", "half_norms")}
    return constants


def _read_recipe(path: Path) -> Recipe:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Recipe)
    except msgspec.DecodeError as error:
        raise BundleError(f"{path} is damaged ({first_line(error)}): {_AGAIN}") from error


def _read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not os.path.exists(folder):
        raise BundleError(f"the bundle {brief(str(folder))} does not exist")
    if not path.is_file():
        raise BundleError(f"{folder} is not a bundle, a folder with {MANIFEST}: run mwr export")
    try:
        data = json.loads(path.read_bytes())
        if data["format_version"] > BUNDLE_FORMAT:
            raise BundleError(
                f"{folder} has format {data['format_version']}, newer than this release reads "
                f"({BUNDLE_FORMAT}): upgrade mwr-deploy"
            )
        manifest = msgspec.convert(data, Manifest)
        check_format(manifest)
        return manifest
    except (msgspec.ValidationError, ValueError, TypeError, KeyError) as error:
        raise BundleError(f"{path} is damaged ({first_line(error)}): {_AGAIN}") from error


def check_format(manifest: Manifest) -> None:
    """The release that reads only that format would give other results."""
    if manifest.format_version < 2 and (
        manifest.units or manifest.correction or manifest.method.average_circles
    ):
        raise ValueError("units, a correction and averaged circles need format 2")
    if manifest.format_version < 3 and (
        manifest.subject
        or manifest.distribution
        or not all(each.auto for each in manifest.variants)
    ):
        raise ValueError("a subject, a distribution and a precision passed over need format 3")
    if manifest.format_version < 4 and (manifest.terms or "bf16" in manifest.precisions):
        raise ValueError("terms and BF16 need format 4")


def completed(arrays: Arrays, manifest: Manifest) -> Arrays:
    """The arrays of format 1, which a bundle that was adapted from it still has."""
    if "whitening" in arrays:
        return arrays
    # It names only the references at the ends of windows.
    windows = manifest.method.regressors[GLOBAL].windows
    named = {e.index: e.file for w in windows for e in (w.lower_reference, w.upper_reference)}
    files = np.array([named.get(place, "") for place in range(len(arrays["ranks"]))])
    familiarity = familiarity_arrays(arrays["references"], manifest.method.neighbours)
    return arrays | familiarity | {"files": files}
