"""`pack`: a bundle as one ONNX file, or as a Triton repository around that file."""

import logging
import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from mwr.bundle.subject import FACES
from mwr.bundle.thin.completing import open_whole
from mwr.errors import BundleError, InputError, brief, require
from mwr.files import PathLike, atomic_file, atomic_folder
from mwr.runtime.backends.onnxruntime.cpu import CpuBackend
from mwr.runtime.backends.options import RuntimeOptions

log = logging.getLogger(__name__)

_PROTOBUF_LIMIT, _PACKED = 2**31 - 1, ("fp32", "fp16", "int8")
_LEAST_SIDE, _MOST_SIDE, _USUAL_FACES, _MOST_FACES = 128, 4096, 4, 32


@dataclass(frozen=True)
class Packed:
    """What `pack` wrote."""

    precision: str
    megabytes: float
    encoders: int
    images: int
    """How many were checked. With `faces`, how many faces both found in them."""
    same_ranks: int
    """How many of those got the `Predictor`'s rank."""
    missed: int | None = None
    """With `faces`: how many faces only the `Predictor` found."""

    def __str__(self) -> str:
        said = f"Packed {self.megabytes:.1f} MB in {self.precision}: "
        if self.missed is not None:
            said += f"it finds {self.images} of {self.images + self.missed} faces, and "
        said += f"{self.same_ranks} of {self.images} ranks equal the Predictor's."
        return said + f" All {self.encoders} encoders run on every image." * (self.encoders > 1)


def pack(
    bundle: PathLike,
    out: PathLike,
    to: str = "onnx",
    *,
    faces: bool = False,
    frame: str | tuple[int, int] | None = None,
    max_faces: int | None = None,
    resize: bool = False,
    precision: str = "auto",
    device: str = "cpu",
    max_batch: int = RuntimeOptions.max_batch,
    check: Sequence[PathLike] = (),
) -> Packed:
    """Write a bundle as one ONNX file, or with `to="triton"` as a Triton model repository.

    With `faces` the file takes a photo, and ranks each face in it. With a `frame` too, such as
    "640x480", every shape in it is fixed, and it ranks the `max_faces` largest, by default 4.
    With `resize` it ranks a whole picture of any size.
    Otherwise it takes a batch at the encoder's size. `device` picks the form
    of INT8. The file is held to the `Predictor`'s results, on the images of `check` or on made-up
    ones, and nothing is written if they differ.
    """
    require("onnx", "pack")
    from mwr.export.packing import checking, forms, triton
    from mwr.export.packing.walk import Source
    from mwr.graphs.folding import drop_outputs

    out, source = Path(out), open_whole(bundle)
    if to not in ("onnx", "triton") or device not in ("cpu", "cuda"):
        raise InputError(f"pack to onnx or triton, for cpu or cuda, not to {to} for {device}")
    if faces and resize:
        raise InputError("--faces ranks each face, and --resize the whole picture: leave out one")
    fixed = _fixed(frame, max_faces, faces)
    max_batch = RuntimeOptions(max_batch=max_batch, precision=precision).max_batch
    if out.exists() and (to == "onnx" or out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} exists: choose another --out, or remove it")
    variant = source.variants(device, precision, _PACKED)[0]
    if sum(source.file(name).stat().st_size for name in variant.files) > _PROTOBUF_LIMIT:
        raise BundleError("one ONNX file holds at most 2 GB: pack with --precision fp16")
    form = forms.for_faces if faces else forms.for_pictures if resize else forms.for_crops
    networks = Source(source, variant, widened=faces and device == "cpu")
    model = forms.for_frames(networks, *fixed) if fixed else form(networks)
    with closing(CpuBackend(source, variant, RuntimeOptions())) as backend:
        checker = checking.Checker(source, backend, model)
        counts = checker.photos(check, faces) if faces or resize else checker.crops(check)
    drop_outputs(model, forms.FOR_THE_CHECK)
    if to == "onnx":
        with atomic_file(out) as scratch:
            scratch.write_bytes(model.SerializeToString())
    else:
        with atomic_folder(out) as scratch:
            triton.write_repository(scratch, model, max_batch)
    if source.manifest.subject == FACES and not faces:
        log.warning("This file ranks aligned crops, and finds no faces. For photos, add --faces")
    about = variant.precision, model.ByteSize() / 1e6, len(variant.encoders)
    missed = counts.images - counts.found if faces else None
    return Packed(*about, counts.found, counts.same_ranks, missed)


def _fixed(
    frame: str | tuple[int, int] | None, most: int | None, faces: bool
) -> tuple[tuple[int, int], int] | None:
    if frame is None and most is None:
        return None
    if frame is None or not faces:
        raise InputError("a fixed file needs both --faces and --frame, such as --frame 640x480")
    text = frame if isinstance(frame, str) else "x".join(map(str, frame))
    sides = re.fullmatch(r"(\d{1,4}) ?[x\u00d7] ?(\d{1,4})", text, re.IGNORECASE)
    if not sides or not all(_LEAST_SIDE <= int(each) <= _MOST_SIDE for each in sides.groups()):
        raise InputError(
            f"--frame is WIDTHxHEIGHT, each from {_LEAST_SIDE} to {_MOST_SIDE}, not {brief(text)}"
        )
    if not 1 <= (most := _USUAL_FACES if most is None else most) <= _MOST_FACES:
        raise InputError(f"--max-faces must be from 1 to {_MOST_FACES}, not {most}")
    return (int(sides[1]), int(sides[2])), most
