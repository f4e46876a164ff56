"""A bundle on disk: its manifest, and its files, each held to its checksum."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from mwr.bundle.installed import locate
from mwr.bundle.manifest import BUNDLE_FORMAT, DISTRIBUTION, MANIFEST, PRECISIONS, Manifest, Variant
from mwr.bundle.older import check_format, completed
from mwr.errors import BackendError, BundleError, brief, first_line
from mwr.files import PathLike, checksum
from mwr.method.arrays import Arrays
from mwr.method.distribution import Distribution

_AGAIN = "copy the bundle again, or export it again"


class Bundle:
    def __init__(self, path: PathLike) -> None:
        folder = locate(path)
        self.path, self.manifest = folder.absolute(), _read_manifest(folder)
        self._verified: set[str] = set()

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
        for name in self.manifest.checksums:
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
