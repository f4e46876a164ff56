"""The folder of pictures that `mwr eval --report` writes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mwr.bench.accuracy import plots
from mwr.bench.accuracy.decisions import Decision
from mwr.bench.accuracy.scores import Case
from mwr.errors import InputError
from mwr.files import atomic_folder, write_json
from mwr.runtime.predictor import Predictor

_SCORES = "scores.json"
_PICTURES = ("error-by-rank", "cumulative-score", "steps", "features", "walk", "worst", "confusion")
_OF_DECISIONS = ("trade-off", "reliability", "handed-over")


def check_folder(folder: Path) -> None:
    """Only an earlier report may be replaced."""
    own = {_SCORES, *(f"{name}.png" for name in _PICTURES)}
    found = {path.name for path in folder.iterdir()} - {".DS_Store"} if folder.is_dir() else set()
    if folder.is_file() or found not in (set(), own, own | {f"{n}.png" for n in _OF_DECISIONS}):
        raise InputError(f"{folder} holds something other than a report: choose another --report")


def write_report(
    folder: Path,
    model: Predictor,
    cases: Sequence[Case],
    decisions: Mapping[str, Decision],
    result: dict[str, Any],
) -> None:
    bundle, manifest = model.bundle, model.manifest
    arrays = bundle.arrays(bundle.manifest.variants[0])
    # The walk that gained most, among those that settled.
    shown = max(
        cases,
        key=lambda c: (
            c.prediction.converged,
            abs(c.prediction.initial_rank - c.sample.label) - 2 * abs(c.error),
        ),
    )
    figures = [
        plots.error_by_rank(cases, manifest),
        plots.cumulative_score(cases, manifest),
        plots.by_step(cases, manifest.method),
        plots.feature_space(arrays["references"], arrays["ranks"], manifest, shown),
        plots.walk(shown),
        plots.worst(cases, manifest),
        plots.confusion(result["confusion"]),
    ]
    if decisions:
        figures += [
            plots.trade_off(decisions, result["thresholds"]),
            plots.reliability(result["thresholds"]),
            plots.handed_over(decisions),
        ]
    with atomic_folder(folder) as scratch:
        for name, figure in zip(_PICTURES + _OF_DECISIONS * bool(decisions), figures, strict=True):
            figure.savefig(scratch / f"{name}.png", dpi=110)
        write_json(scratch / _SCORES, result)
        check_folder(folder)
