"""A bundle that is being written. Nothing here needs PyTorch."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs

from mwr.bundle.manifest import (
    BUNDLE_FORMAT,
    DISTRIBUTION,
    PRECISIONS,
    Calibration,
    Manifest,
    Variant,
    write_manifest,
)
from mwr.bundle.reader import Bundle
from mwr.files import checksum
from mwr.method.arrays import Array
from mwr.runtime.backends.onnxruntime.cpu import CpuBackend
from mwr.runtime.backends.openvino import OpenVinoBackend
from mwr.runtime.backends.options import RuntimeOptions


@dataclass
class Draft:
    folder: Path
    manifest: Manifest

    @classmethod
    def copy_of(cls, bundle: Bundle, folder: Path) -> "Draft":
        for name in bundle.manifest.checksums:
            shutil.copyfile(bundle.file(name), folder / name)
        return cls(folder, structs.replace(bundle.manifest, format_version=BUNDLE_FORMAT))

    def change(self, **changes: Any) -> None:
        self.manifest = structs.replace(self.manifest, **changes)
        write_manifest(self.folder, self.manifest)

    def put(self, variant: Variant) -> None:
        """In place of the variant of that form, if there is one. Its files must be written."""
        others = [each for each in self.manifest.variants if each.form != variant.form]
        variants = sorted([*others, variant], key=lambda e: (PRECISIONS.index(e.precision), e.form))
        sums = {name: checksum(self.folder / name) for name in variant.files}
        self.change(variants=tuple(variants), checksums=self.manifest.checksums | sums)

    def put_distribution(self, weights: Array, calibration: Calibration) -> None:
        np.savez_compressed(self.folder / DISTRIBUTION, weights=weights.astype(np.float32))
        sums = self.manifest.checksums | {DISTRIBUTION: checksum(self.folder / DISTRIBUTION)}
        self.change(distribution=calibration, intervals=None, checksums=sums)

    def keep(self, variants: Sequence[Variant]) -> None:
        """Remove all others, and every file that those do not use."""
        names = {name for each in variants for name in each.files}
        names |= self.manifest.checksums.keys() & {DISTRIBUTION}
        sums = {name: self.manifest.checksums[name] for name in sorted(names)}
        for path in [*self.folder.glob("*.onnx"), *self.folder.glob("*.npz")]:
            if path.name not in names:
                path.unlink()
        self.change(variants=tuple(variants), checksums=sums)

    @contextmanager
    def backend(self, variant: Variant, whole_batches: bool = False) -> Iterator[CpuBackend]:
        given = Bundle(self.folder), variant, RuntimeOptions()
        bf16 = variant.precision == "bf16"
        with closing(OpenVinoBackend(*given) if bf16 else CpuBackend(*given, whole_batches)) as own:
            yield own
