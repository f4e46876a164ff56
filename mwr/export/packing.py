"""`pack`: a bundle as one ONNX file, or as a Triton repository around that file."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mwr.batch.sources import prepared_images
from mwr.bundle.manifest import PRECISIONS, Variant
from mwr.bundle.reader import Bundle
from mwr.data.images import Pixels
from mwr.errors import BundleError, InputError, require
from mwr.export.triton import write_repository
from mwr.files import PathLike, atomic_file, atomic_folder
from mwr.onnx_runtime import cpu_session
from mwr.progress import progress
from mwr.runtime.agreement import compare, ranked
from mwr.runtime.backends.onnxruntime.cpu import CpuBackend
from mwr.runtime.backends.options import RuntimeOptions

_PROTOBUF_LIMIT = 2**31 - 1
_SYNTHETIC, _MOST_CHECKED, _BATCH = 8, 1000, 4


@dataclass(frozen=True)
class Packed:
    """What `pack` wrote."""

    precision: str
    megabytes: float
    encoders: int
    images: int
    same_ranks: int
    """How many of the checked images got the `Predictor`'s rank."""

    def __str__(self) -> str:
        cost = f" All {self.encoders} encoders run on every image." * (self.encoders > 1)
        return (
            f"Packed {self.megabytes:.1f} MB in {self.precision}: {self.same_ranks} of "
            f"{self.images} ranks equal the Predictor's.{cost}"
        )


def pack(
    bundle: PathLike,
    out: PathLike,
    to: str = "onnx",
    *,
    precision: str = "auto",
    device: str = "cpu",
    max_batch: int = RuntimeOptions.max_batch,
    check: Sequence[PathLike] = (),
) -> Packed:
    """Write a bundle as one ONNX file, or with `to="triton"` as a Triton model repository.

    `device` picks the form of INT8. The result is held to the `Predictor`'s ranks, on the images
    of `check` or on made-up ones, and nothing is written if they differ.
    """
    require("onnx", "pack")
    from mwr.export.whole_graph import whole_graph

    out, source = Path(out), Bundle(bundle)
    if to not in ("onnx", "triton") or device not in ("cpu", "cuda"):
        raise InputError(f"pack to onnx or triton, for cpu or cuda, not to {to} for {device}")
    max_batch = RuntimeOptions(max_batch=max_batch, precision=precision).max_batch
    if out.exists() and (to == "onnx" or out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} exists: choose another --out, or remove it")
    variant = source.variants(device, precision, PRECISIONS)[0]
    if sum(source.file(name).stat().st_size for name in variant.files) > _PROTOBUF_LIMIT:
        raise BundleError("one ONNX file holds at most 2 GB: pack with --precision fp16")
    images = prepared_images(check, source.manifest, _SYNTHETIC * (not check), _MOST_CHECKED)[0]
    model = whole_graph(source, variant).SerializeToString()
    same = _same_ranks(source, variant, model, images)
    # One estimate may lie on a rounding edge, where another order of sums moves its walk.
    if len(images) - same > max(1, len(images) // 100) or not same:
        raise BundleError(
            f"nothing was written: {same} of {len(images)} ranks equal the Predictor's"
        )
    if to == "onnx":
        with atomic_file(out) as scratch:
            scratch.write_bytes(model)
    else:
        with atomic_folder(out) as scratch:
            write_repository(scratch, model, source.manifest, max_batch)
    return Packed(variant.precision, len(model) / 1e6, len(variant.encoders), len(images), same)


def _same_ranks(bundle: Bundle, variant: Variant, model: bytes, images: Pixels) -> int:
    session, starts = cpu_session(model), range(0, len(images), _BATCH)
    with closing(CpuBackend(bundle, variant, RuntimeOptions())) as backend:
        expected = {"rank": ranked(bundle.manifest, backend, images, _BATCH).rank[: len(images)]}
    batches = (images[at : at + _BATCH] for at in progress(starts, "checking the file"))
    ranks = np.concatenate([session.run(["rank"], {"images": each})[0] for each in batches])
    return compare(bundle.manifest, variant, _BATCH, {"rank": ranks}, expected).same_ranks
