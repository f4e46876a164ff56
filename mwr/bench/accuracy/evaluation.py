"""`evaluate`: a bundle's errors on a label list."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import Unpack

from mwr.bench.accuracy.scores import Case, label_spread, mae_interval, scores
from mwr.bundle.manifest import Manifest
from mwr.bundle.reader import Bundle
from mwr.compat import aliases
from mwr.data.labels import ListOptions, Sample, list_options, read_list
from mwr.errors import ImageError, InputError, require
from mwr.files import PathLike
from mwr.progress import progress
from mwr.runtime.prediction import Prediction
from mwr.runtime.predictor import Predictor, PredictorOptions
from mwr.runtime.prefetch import prefetch

_STAGES = {"initial": "initial_rank", "global": "global_rank", "local": "rank"}


@aliases(tolerances="cs")
def evaluate(
    bundle: PathLike,
    labels: PathLike,
    *,
    images: PathLike | None = None,
    file_column: str | None = None,
    rank_column: str | None = None,
    where: str | Sequence[str] = (),
    options: ListOptions | None = None,
    faces: bool = False,
    cs: Sequence[int] = (),
    by: str | Sequence[str] = (),
    report: PathLike | None = None,
    **predictor: Unpack[PredictorOptions],
) -> dict[str, Any]:
    """Score a bundle on a label list. Returns what `mwr eval --format json` prints.

    With `faces`, each image's largest face is scored, and images with none are counted apart.
    """
    manifest, by = Bundle(bundle).manifest, [by] if isinstance(by, str) else by
    options = list_options(options, images, file_column, rank_column, where)
    samples = read_list(labels, replace(options, classes=manifest.classes))
    for column in by:
        _value(samples[0], column)
    spreads = {s.row: label_spread(s) for s in samples if "stdv" in s.fields}
    if report:
        require("matplotlib", "plots")
        from mwr.bench.accuracy.report import check_folder, write_report

        check_folder(Path(report))
    with Predictor(bundle, **predictor) as model:
        found = progress(_predictions(model, samples, faces, bool(report)), "images", len(samples))
        cases = [Case(sample, each) for sample, each in zip(samples, found, strict=True) if each]
    if not cases:
        raise InputError(f"no face was found in any of {len(samples)} images: leave out --faces")

    def scored(some: Sequence[Case], field: str = "rank") -> dict[str, Any]:
        errors = np.array([getattr(case.prediction, field) - case.sample.rank for case in some])
        own = np.array([spreads[case.sample.row] for case in some]) if spreads else None
        measures = scores(errors, manifest.method.rank_step, cs, own)
        return {"count": len(some), **measures, "mae_interval": mae_interval(errors)}

    stages = list(_STAGES.items())[: 1 + len(manifest.method.stages)]
    result = scored(cases) | _coverage(cases, manifest)
    result["converged"] = 100 * float(np.mean([case.prediction.converged for case in cases]))
    result |= {"no_face": len(samples) - len(cases)} if faces else {}
    result["stages"] = {name: scored(cases, field) for name, field in stages}
    result["by"] = {
        column: {
            key: scored(some) | _coverage(some, manifest) for key, some in _parts(cases, column)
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
        for found in prefetch(lambda s: model.predict_faces(s.load(), trace=trace), samples, 2):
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
