"""`evaluate`: a bundle's errors on a label list."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from mwr.bench.accuracy.scores import (
    Case,
    agreement,
    confusion,
    label_spread,
    mae_interval,
    nearest_ranks,
    scores,
)
from mwr.bundle.manifest import Manifest
from mwr.bundle.reader import Bundle
from mwr.data.labels import ListOptions, Sample, read_list
from mwr.data.strays import check_strays
from mwr.errors import ImageError, InputError, NoFaceError, require
from mwr.files import PathLike
from mwr.method.arrays import Array
from mwr.progress import progress
from mwr.runtime.crops import finds_faces
from mwr.runtime.prediction import Prediction
from mwr.runtime.predictor import Predictor

_STAGES = {"initial": "initial_rank", "global": "global_rank", "local": "rank"}


def evaluate(
    bundle: PathLike,
    labels: PathLike,
    *,
    faces: bool = False,
    cs: Sequence[int] = (),
    by: str | Sequence[str] = (),
    report: PathLike | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Score a bundle on a label list. Returns what `mwr eval --format json` prints.

    A model of faces, or any with `faces`, is scored on each image's largest face, and images with
    none are counted apart. The other keywords are the `ListOptions` and the `PredictorOptions`.
    """
    manifest, by = Bundle(bundle).manifest, [by] if isinstance(by, str) else by
    samples = read_list(labels, replace(ListOptions.take(options), classes=manifest.classes))
    check_strays(samples, manifest.span)
    for column in by:
        if column.casefold() != "rank":
            samples[0].column(column)
    spreads = {s: label_spread(s) for s in samples if "stdv" in s.fields}
    if report:
        require("matplotlib", "plots")
        from mwr.bench.accuracy.report import check_folder, write_report

        check_folder(Path(report))
    with Predictor(bundle, **options) as model:
        faces = finds_faces(manifest, faces, model.options.aligned)
        found = progress(_predictions(model, samples, faces, bool(report)), "images", len(samples))
        cases = [Case(sample, each) for sample, each in zip(samples, found, strict=True) if each]
    if not cases:
        raise InputError(
            f"no face was found in {len(samples)} images: if they are crops, add --aligned"
        )

    def pairs(some: Sequence[Case], field: str = "rank") -> tuple[Array, Array]:
        found = np.array([getattr(case.prediction, field) for case in some])
        return found, np.array([case.sample.label for case in some])

    def scored(some: Sequence[Case], field: str = "rank") -> dict[str, Any]:
        found, truth = pairs(some, field)
        own = np.array([spreads[case.sample] for case in some]) if spreads else None
        measures = scores(found, truth, manifest, cs, own)
        return {"count": len(some), **measures, "mae_interval": mae_interval(found - truth)}

    stages = dict(list(_STAGES.items())[: 1 + len(manifest.method.stages)])
    if manifest.correction:
        stages |= {list(stages)[-1]: "walk_rank", "adapted": "rank"}
    result: dict[str, Any] = scored(cases) | agreement(*pairs(cases)) | _coverage(cases, manifest)
    result["unfamiliar"] = (
        100 * sum(bool(case.prediction.unfamiliar) for case in cases) / len(cases)
    )
    result["converged"] = 100 * float(np.mean([case.prediction.converged for case in cases]))
    if faces:
        result |= {"no_face": len(samples) - len(cases), "detector": model.face_finder().path.name}
    result["stages"] = {name: scored(cases, field) for name, field in stages.items()}
    result["by"] = {}
    for column in by:
        named = manifest.classes and column.casefold() == "rank"
        result["by"][column] = {
            key: scored(some)
            | _coverage(some, manifest)
            | ({"label": manifest.classes[int(key)]} if named else {})
            for key, some in _parts(cases, column, manifest).items()
        }
    result["confusion"] = confusion(*pairs(cases), manifest)
    result["setup"] = asdict(model.setup)
    if report:
        write_report(Path(report), model, cases, result)
    return result


def _predictions(
    model: Predictor, samples: Sequence[Sample], faces: bool, trace: bool
) -> Iterator[Prediction | None]:
    cropper = replace(model.cropper(faces), largest=True)
    results = model.rank_each([sample.path for sample in samples], cropper, trace)
    for sample, result in zip(samples, results, strict=True):
        if isinstance(result, ImageError) and not isinstance(result, NoFaceError):
            raise sample.error(result)
        yield result[0] if isinstance(result, list) else None


def _coverage(cases: Sequence[Case], manifest: Manifest) -> dict[str, float]:
    if not manifest.intervals:
        return {}
    low, high = np.array([case.prediction.interval for case in cases]).T
    truth = np.array([case.sample.label for case in cases])
    covered = (low <= truth) & (truth <= high)
    return {"coverage": 100 * float(covered.mean()), "interval_width": float((high - low).mean())}


def _parts(cases: Sequence[Case], column: str, manifest: Manifest) -> dict[str, list[Case]]:
    if by_rank := column.casefold() == "rank":
        keys = nearest_ranks(np.array([case.sample.label for case in cases]), manifest).tolist()
    else:
        keys = [case.sample.column(column) for case in cases]
    parts: dict[Any, list[Case]] = {}
    for key, case in zip(keys, cases, strict=True):
        parts.setdefault(key, []).append(case)
    numeric = by_rank or all(key.removeprefix("-").isdecimal() for key in parts)
    return {str(key): parts[key] for key in sorted(parts, key=float if numeric else str)}
