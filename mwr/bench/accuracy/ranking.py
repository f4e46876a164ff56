"""A list's images, ranked by a bundle or by a packed file."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from mwr.bench.accuracy.scores import Case
from mwr.bundle.manifest import Manifest
from mwr.bundle.reader import Bundle
from mwr.bundle.subject import FACES
from mwr.data.lists.samples import Sample
from mwr.errors import ImageError, InputError, NoFaceError
from mwr.export.packing.running import PackedFile, is_packed
from mwr.faces.detection import FaceFinder
from mwr.faces.options import YUNET
from mwr.files import PathLike
from mwr.machine import processor_name
from mwr.onnx_runtime import import_onnxruntime
from mwr.progress import progress
from mwr.runtime.backends.interface import Setup
from mwr.runtime.crops import Cropper, finds_faces
from mwr.runtime.options import PredictorOptions
from mwr.runtime.predictor import Predictor, Result
from mwr.runtime.results.chances import Chances, Extras
from mwr.runtime.results.prediction import PredictionColumns


@dataclass(frozen=True)
class Ranked:
    cases: list[Case]
    """Of the images that have a face, if faces were looked for."""
    setup: Setup
    detector: str | None
    model: Predictor | None = None
    """It is closed."""


def manifest_of(model: PathLike) -> Manifest:
    return PackedFile(Path(model)).manifest if is_packed(model) else Bundle(model).manifest


def ranked(
    path: PathLike,
    samples: Sequence[Sample],
    faces: bool,
    extras: Extras,
    trace: bool = False,
    **options: Any,
) -> Ranked:
    if is_packed(path):
        return _by_file(Path(path), samples, faces, extras, PredictorOptions(**options))
    with Predictor(path, **options) as model:
        faces = finds_faces(model.manifest, faces, model.options.aligned)
        cropper = replace(model.cropper(faces), largest=True)
        results = model.rank_each([sample.path for sample in samples], cropper, trace, extras)
        detector = model.options.detector_file.name if faces else None
        return Ranked(_cases(samples, results), model.setup, detector, model)


def _by_file(
    path: Path, samples: Sequence[Sample], faces: bool, extras: Extras, options: PredictorOptions
) -> Ranked:
    file = PackedFile(path, options.threads)
    manifest = file.manifest
    faces = finds_faces(manifest, faces, options.aligned)
    usual = PredictorOptions(aligned=options.aligned, threads=options.threads)
    if options not in (usual, replace(usual, device="cpu")):
        raise InputError(
            "a packed file runs as it is, on the CPU: give only --threads or --aligned"
        )
    if file.finds_faces and options.aligned:
        raise InputError(f"{path} finds its faces itself: leave out --aligned")
    faces = file.finds_faces if file.takes_photos else faces
    finder, crops = cache(FaceFinder), manifest.subject == FACES
    cropper = Cropper(manifest.preprocessing, finder, faces, keep_crops=crops, largest=True)
    results = _results(file, samples, cropper, Chances(manifest, extras))
    versions = {"onnxruntime": import_onnxruntime().__version__}
    setup = Setup("packed file", "cpu", file.precision, processor_name(), versions)
    return Ranked(_cases(samples, results), setup, YUNET.name if faces else None)


def _results(
    file: PackedFile, samples: Sequence[Sample], cropper: Cropper, chances: Chances
) -> Iterator[Result]:
    """The file does not tell how its walk went, so each stage has its final rank."""
    for sample in samples:
        try:
            if file.takes_photos:
                found = file(file.fitted(cropper.decode(sample.path)))
            elif isinstance(crops := cropper(sample.path), list):
                found = file(np.asarray(crops[0].pixels)[None])
            else:
                raise crops
        except ImageError as error:
            yield error
            continue
        distributions, rank = found.pop("probabilities", None), found["rank"]
        if rank.dtype.kind == "f":  # FP32 is near a rank of the grid, and not on it.
            units = file.manifest.units
            for name in found.keys() & {"rank", "interval"}:
                found[name] = units.rank(np.round(units.place(found[name])).astype(int))
        found |= {"initial_rank": rank, "global_rank": rank, "converged": np.ones(len(rank), bool)}
        columns = PredictionColumns(found, distributions)
        rows = (chances.added_to(columns) if chances.extras else columns).rows()
        for each in rows:
            each.most_likely = each.rank if each.unfamiliar else each.most_likely
        yield rows or NoFaceError()


def _cases(samples: Sequence[Sample], results: Iterable[Result]) -> list[Case]:
    cases = []
    for sample, result in zip(samples, progress(results, "images", len(samples)), strict=True):
        if isinstance(result, list):
            # A long list's distributions would fill the memory.
            kept = replace(result[0], probabilities=None)
            sureness = 0.0 if kept.unfamiliar else max(result[0].probabilities or [0.0])
            cases.append(Case(sample, kept, sureness))
        elif not isinstance(result, NoFaceError):
            raise sample.error(result)
    if not cases:
        raise InputError(
            f"no face was found in {len(samples)} images: if they are crops, add --aligned"
        )
    return cases
