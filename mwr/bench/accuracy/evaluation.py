"""`evaluate`: a bundle's errors on a label list."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from mwr.bench.accuracy.decisions import LIMITS, Scores, estimate
from mwr.bench.accuracy.groups import bands, group_of, parts
from mwr.bench.accuracy.options import DecisionOptions
from mwr.bench.accuracy.outcomes import needs_confirming, outcomes
from mwr.bench.accuracy.ranking import manifest_of, ranked
from mwr.bench.accuracy.scores import (
    Case,
    agreement,
    confusion,
    decision,
    label_spread,
    mae_interval,
    mean_interval,
    most_likely_scores,
    ranks_and_labels,
    scores,
)
from mwr.bundle.manifest import Manifest
from mwr.bundle.reader import Bundle
from mwr.data.lists.outliers import check_strays
from mwr.data.lists.samples import ListOptions, Sample, read_lists
from mwr.errors import InputError, require
from mwr.export.packing.running import is_packed
from mwr.files import PathLike
from mwr.method.arrays import Array
from mwr.runtime.results.chances import Extras, threshold_rank
from mwr.text import printable

log = logging.getLogger(__name__)
_STAGES = {"initial": "initial_rank", "global": "global_rank", "local": "rank"}


def evaluate(
    bundle: PathLike,
    labels: PathLike | Sequence[PathLike],
    *,
    faces: bool = False,
    cs: Sequence[int] = (),
    by: str | Sequence[str] = (),
    report: PathLike | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Score a bundle or a packed file on label lists. Returns what `mwr eval --format json` prints.

    A model of faces, or any with `faces`, is scored on each image's largest face, and images with
    none are counted apart. With `max_mae`, the result's `passed` says whether it was kept. The
    other keywords are the `DecisionOptions`, the `ListOptions` and the `PredictorOptions`.
    """
    manifest, by = manifest_of(bundle), [by] if isinstance(by, str) else by
    asked = DecisionOptions.take(options)
    extras = Extras(at_least=asked.threshold, probabilities=bool(manifest.distribution))
    extras.check(manifest)
    if asked.confirm:
        Extras(at_least=asked.threshold).check(manifest_of(asked.confirm))
    thresholds = {text: threshold_rank(text, manifest) for text in extras.at_least}
    lists = [labels] if isinstance(labels, str | os.PathLike) else labels
    samples = read_lists(lists, replace(ListOptions.take(options), classes=manifest.classes))
    check_strays(samples, manifest.span)
    names = [printable(os.fspath(each)) for each in lists]
    by = [*by, *["list"] * (len(lists) > 1 and "list" not in by)]
    groups = {column: group_of(samples, column, manifest, names) for column in by}
    spreads = (
        {s: label_spread(s) for s in samples} if all("stdv" in s.fields for s in samples) else {}
    )
    packed = is_packed(bundle)
    if report and packed:
        raise InputError("--report draws the walks, which a packed file keeps to itself")
    if report:
        require("matplotlib", "plots")
        from mwr.bench.accuracy.report import check_folder, write_report

        check_folder(Path(report))
    others, shared = {}, {}
    if asked.against:
        shared = _comparable(manifest_of(asked.against), manifest, thresholds)
        if not packed:
            Bundle(bundle).check_precision(options.get("precision") or "auto")
        other = ranked(asked.against, samples, faces, Extras(at_least=tuple(shared)), **options)
        others = {case.sample: case for case in other.cases}
    cases = (own := ranked(bundle, samples, faces, extras, bool(report), **options)).cases
    decisions = {text: decision(cases, text, rank) for text, rank in thresholds.items()}
    shares = {error: share for error in LIMITS if (share := getattr(asked, f"max_{error}"))}
    limits = {t: [each.limit(*own) for own in shares.items()] for t, each in decisions.items()}
    second = _confirmed(cases, asked, faces, options)

    def scored(some: Sequence[Case], field: str = "rank") -> dict[str, Any]:
        found, truth = ranks_and_labels(some, field)
        spread = np.array([spreads[case.sample] for case in some]) if spreads else None
        measures = scores(found, truth, manifest, cs, spread)
        return {"count": len(some), **measures, "mae_interval": mae_interval(found - truth)}

    def judged(some: Sequence[Case]) -> dict[str, Any]:
        """What the whole list and each group have alike."""
        found = scored(some) | _coverage(some, manifest)
        if thresholds:
            found["no_chance"] = sum(bool(case.prediction.unfamiliar) for case in some)
            found["thresholds"] = {
                text: decision(some, text, rank).scores(limits[text])
                | {"outcomes": outcomes(some, second, text, rank, asked)}
                for text, rank in thresholds.items()
            }
        return found | ({"against": compared(some, others, shared)} if asked.against else {})

    result = judged(cases) | _overall(cases, manifest)
    if asked.against:
        if not result["against"]:
            raise InputError("the two bundles find a face in none of the same images")
        result["against"] |= {"bundle": os.fspath(asked.against), "setup": asdict(other.setup)}
    if asked.max_mae is not None:
        result["passed"] = result["mae"] <= asked.max_mae
    if own.detector:
        result |= {"no_face": len(samples) - len(cases), "detector": own.detector}
    stages = {"packed": "rank"} if packed else _stages(manifest)
    result["stages"] = {name: scored(cases, field) for name, field in stages.items()}
    if packed:
        del result["converged"]
    result["by"] = {}
    for column in by:
        named = manifest.classes and column.casefold() == "rank"
        result["by"][column] = {
            key: judged(some) | ({"label": manifest.classes[int(key)]} if named else {})
            for key, some in parts(cases, groups[column]).items()
        }
    result["true_ranks"] = {
        key: {name: scored(some)[name] for name in ("count", "mae", "bias")}
        | _coverage(some, manifest)
        for key, some in parts(cases, bands(samples, manifest)).items()
    }
    result["confusion"] = confusion(*ranks_and_labels(cases), manifest)
    result["setup"] = asdict(own.setup)
    if report and own.model:
        write_report(Path(report), own.model, cases, decisions, result)
    return result


def _confirmed(
    cases: Sequence[Case], asked: DecisionOptions, faces: bool, options: dict[str, Any]
) -> dict[Sample, Case]:
    """The second model's cases, of the images on which it would be asked."""
    some = [c.sample for c in cases if any(needs_confirming(c, t, asked) for t in asked.threshold)]
    if not (asked.confirm and some):
        return {}
    extras, options = Extras(at_least=asked.threshold), options | {"precision": "auto"}
    return {c.sample: c for c in ranked(asked.confirm, some, faces, extras, **options).cases}


def _comparable(other: Manifest, own: Manifest, thresholds: dict[str, float]) -> dict[str, float]:
    """The thresholds for which the other bundle gives a chance too."""
    ours, theirs = ([name.casefold() for name in each.classes] for each in (own, other))
    if ours != theirs:
        named = (", ".join(each.classes) or "none" for each in (own, other))
        raise InputError("--against needs the same classes, and has {} against {}".format(*named))
    lowest, highest = other.span
    shared = {t: r for t, r in thresholds.items() if other.distribution and lowest <= r <= highest}
    if lacking := [text for text in thresholds if text not in shared]:
        log.warning("The other bundle gives no chance of %s or more", " or ".join(lacking))
    return shared


def _stages(manifest: Manifest) -> dict[str, str]:
    stages = dict(list(_STAGES.items())[: 1 + len(manifest.method.stages)])
    if manifest.correction:
        stages |= {list(stages)[-1]: "walk_rank", "adapted": "rank"}
    return stages


def _overall(cases: Sequence[Case], manifest: Manifest) -> dict[str, Any]:
    found: dict[str, Any] = agreement(*ranks_and_labels(cases))
    for name in ("unfamiliar", "converged"):
        found[name] = 100 * int(ranks_and_labels(cases, name)[0].sum()) / len(cases)
    if manifest.distribution:
        found["most_likely"] = most_likely_scores(cases, manifest)
    return found


def _coverage(cases: Sequence[Case], manifest: Manifest) -> dict[str, float]:
    if not manifest.coverage:
        return {}
    low, high = np.array([case.prediction.interval for case in cases]).T
    truth = np.array([case.sample.label for case in cases])
    covered = (low <= truth) & (truth <= high)
    return {"coverage": 100 * float(covered.mean()), "interval_width": float((high - low).mean())}


def compared(
    cases: Sequence[Case], others: Mapping[Sample, Case], thresholds: Mapping[str, float]
) -> Scores | None:
    """On the images that both scored. Each difference is the first's figure less the other's."""
    ours = [case for case in cases if case.sample in others]
    theirs = [others[case.sample] for case in ours]
    if not ours:
        return None
    own, other = (np.abs([case.error for case in some]) for some in (ours, theirs))
    found: Scores = {"count": len(ours), "mae": float(own.mean()), "other_mae": float(other.mean())}
    found["mae_difference"] = float(np.mean(own - other))
    found["mae_difference_interval"] = mean_interval(own - other)
    found |= {"better": int((own < other).sum()), "worse": int((own > other).sum())}
    found["thresholds"] = {}
    both = [
        (a, b)
        for a, b in zip(ours, theirs, strict=True)
        if not (a.prediction.unfamiliar or b.prediction.unfamiliar)
    ]
    for text, rank in thresholds.items():
        first, second = (decision([pair[side] for pair in both], text, rank) for side in (0, 1))
        found["thresholds"][text] = _paired("auc", first.placements, second.placements) | _paired(
            "brier", [first.squared_errors], [second.squared_errors]
        )
    return found


def _paired(name: str, ours: Sequence[Array], theirs: Sequence[Array]) -> Scores:
    found = {name: estimate(name, *ours)[name], f"other_{name}": estimate(name, *theirs)[name]}
    return found | estimate(f"{name}_difference", *map(np.subtract, ours, theirs), span=(-1, 1))
