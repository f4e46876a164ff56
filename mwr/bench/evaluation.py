"""`evaluate`: a bundle's errors on a label list."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from mwr.bench.scores import Case, label_spread, mae_interval, scores
from mwr.errors import ImageError, InputError, require
from mwr.files import PathLike
from mwr.labels import ListOptions, Sample, read_list
from mwr.progress import progress
from mwr.runtime.ahead import map_ahead
from mwr.runtime.bundle import Bundle
from mwr.runtime.manifest import Manifest
from mwr.runtime.prediction import Prediction
from mwr.runtime.predictor import Predictor

_STAGES = {"initial": "initial_rank", "global": "global_rank", "local": "rank"}


def evaluate(
    bundle: PathLike,
    labels: PathLike,
    *,
    options: ListOptions | None = None,
    faces: bool = False,
    tolerances: Sequence[int] = (),
    by: Sequence[str] = (),
    report: PathLike | None = None,
    **predictor: Any,
) -> dict[str, Any]:
    """With `faces`, each image's largest face is scored, and those with none are counted apart."""
    manifest = Bundle(bundle).manifest
    samples = read_list(labels, replace(options or ListOptions(), classes=manifest.classes))
    for column in by:
        _value(samples[0], column)
    spreads = {s.row: label_spread(s) for s in samples if "stdv" in s.fields}
    if report:
        require("matplotlib", "plots")
        from mwr.bench.report import check_folder, write_report

        check_folder(Path(report))
    with Predictor(bundle, **predictor) as model:
        found = progress(_predictions(model, samples, faces, bool(report)), "images", len(samples))
        cases = [Case(sample, each) for sample, each in zip(samples, found, strict=True) if each]
    if not cases:
        raise InputError(f"no face was found in any of {len(samples)} images: leave out --faces")

    def stage(some: Sequence[Case], field: str = "rank") -> dict[str, Any]:
        errors = np.array([getattr(case.prediction, field) - case.sample.rank for case in some])
        own = np.array([spreads[case.sample.row] for case in some]) if spreads else None
        measures = scores(errors, manifest.method.rank_step, tolerances, own)
        return {"count": len(some), **measures, "mae_interval": mae_interval(errors)}

    stages = list(_STAGES.items())[: 1 + len(manifest.method.stages)]
    result = stage(cases) | _coverage(cases, manifest)
    result["converged"] = 100 * float(np.mean([case.prediction.converged for case in cases]))
    result |= {"no_face": len(samples) - len(cases)} if faces else {}
    result["stages"] = {name: stage(cases, field) for name, field in stages}
    result["by"] = {
        column: {
            key: stage(some) | _coverage(some, manifest) for key, some in _parts(cases, column)
        }
        for column in by
    }
    result["setup"] = asdict(model.setup)
    if report:
        write_report(Path(report), model.bundle, cases, result)
    return result


def _predictions(
    model: Predictor, samples: Sequence[Sample], faces: bool, trace: bool
) -> Iterator[Prediction | None]:
    if faces:
        for found in map_ahead(lambda s: model.predict_faces(s.load(), trace=trace), samples, 2):
            yield found[0] if found else None
        return
    results = model.predict_stream((sample.path for sample in samples), trace=trace)
    for sample, result in zip(samples, results, strict=True):
        if isinstance(result, ImageError):
            raise ImageError(f"row {sample.row}, {sample.path}: {result}")
        yield result


def _coverage(cases: Sequence[Case], manifest: Manifest) -> dict[str, float]:
    if not manifest.intervals:
        return {}
    low, high = np.array([case.prediction.interval for case in cases]).T
    truth = np.array([case.sample.rank for case in cases])
    covered = (low <= truth) & (truth <= high)
    return {"coverage": 100 * float(covered.mean()), "interval_width": float((high - low).mean())}


def _value(sample: Sample, column: str) -> str:
    return str(sample.rank) if column.casefold() == "rank" else sample.column(column)


def _parts(cases: Sequence[Case], column: str) -> list[tuple[str, list[Case]]]:
    parts: dict[str, list[Case]] = {}
    for case in cases:
        parts.setdefault(_value(case.sample, column), []).append(case)
    if all(key.removeprefix("-").isdecimal() for key in parts):
        return sorted(parts.items(), key=lambda part: int(part[0]))
    return sorted(parts.items(), key=lambda part: part[0])
