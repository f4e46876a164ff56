"""A bundle that is being written. Nothing here needs PyTorch."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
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
from mwr.bundle.reader import Bundle, head_constants
from mwr.export.head_graph import head_graph
from mwr.files import checksum
from mwr.method.arrays import Array, Arrays
from mwr.method.regressors import Method
from mwr.method.task import regressor_name
from mwr.onnx_runtime import cpu_session
from mwr.runtime.backends.onnxruntime.cpu import CpuBackend, encode
from mwr.runtime.backends.options import RuntimeOptions
from mwr.runtime.probe import synthetic_images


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
        bundle = Bundle(self.folder)
        with closing(CpuBackend(bundle, variant, RuntimeOptions(), whole_batches)) as backend:
            yield backend


def write_variant(
    folder: Path,
    method: Method,
    size: int,
    form: str,
    encoders: Iterable[onnx.ModelProto] | None,
    heads: Sequence[Arrays],
    arrays: Arrays,
) -> Variant:
    """`encoders` is None if their files are there already. `heads` has each one's weights."""
    precision, _, device = form.partition("-")
    names = [regressor_name(index) for index in range(len(heads))]
    for index, graph in enumerate(encoders or ()):
        onnx.save(graph, folder / encoder_file(index, form))
    half = precision == "fp16" or device == "cuda"
    variant = Variant(
        precision,
        device or "any",
        tuple(encoder_file(n, form) for n in sorted({each.encoder for each in method.regressors})),
        tuple(f"head-{name}.{'fp16' if half else 'fp32'}.onnx" for name in names),
        # The two differ only in the probe, and FP16 is near enough to share FP32's.
        f"references.{form}.npz" if device else "references.npz",
    )
    for index, (name, weights) in enumerate(zip(variant.heads, heads, strict=True)):
        if not (folder / name).exists():
            dtype = np.float16 if half else np.float32
            onnx.save(
                head_graph(weights, method, index, len(arrays["ranks"]), dtype), folder / name
            )
    if device or not (folder / variant.references).exists():
        everything: Any = arrays | _probe(folder, method, size, variant, arrays)
        np.savez_compressed(folder / variant.references, **everything)
    return variant


def encoder_file(index: int, form: str) -> str:
    return f"encoder-{regressor_name(index)}.{form}.onnx"


def _probe(folder: Path, method: Method, size: int, variant: Variant, arrays: Arrays) -> Arrays:
    image = synthetic_images(1, size)
    probe = {"probe_image": image[0]}
    for encoder, name in enumerate(variant.encoders):
        features = encode(cpu_session(folder / name), image)
        probe[f"probe_features_{encoder}"] = features[0]
        for index in method.heads_on(encoder):
            inputs = {"features": features, **head_constants(arrays, index)}
            table = cpu_session(folder / variant.heads[index], 1).run(None, inputs)[0]
            probe[f"probe_estimates_{index}"] = table[0]
    return probe
