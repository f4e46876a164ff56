"""Figures of errors and walks. They use no window and none of pyplot's state."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from mwr.bench.accuracy.decisions import Decision, Scores
from mwr.bench.accuracy.scores import Case, nearest_ranks
from mwr.bundle.manifest import Manifest
from mwr.method.arrays import Array
from mwr.method.regressors import Method
from mwr.method.units import Rank
from mwr.text import printable

_MARKED = (0.1, 0.5, 0.9, 0.99)


def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (7, 4)
) -> tuple[Figure, Any]:
    figure = Figure(figsize=size, layout="constrained")
    return figure, figure.subplots(rows, columns)


def _label(axes: Any, x: str, y: str) -> None:
    axes.set(xlabel=x, ylabel=y)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=3))
    axes.grid(alpha=0.3)


def error_by_rank(cases: Sequence[Case], manifest: Manifest) -> Figure:
    figure, (top, bottom) = new_figure(2, size=(7, 5))
    truth, errors = np.array([(case.sample.label, case.error) for case in cases]).T
    truth = nearest_ranks(truth, manifest)
    ranks, counts = np.unique(truth, return_counts=True)
    top.plot(ranks, [np.abs(errors[truth == r]).mean() for r in ranks], ".-", label="MAE")
    top.plot(ranks, [errors[truth == r].mean() for r in ranks], ".-", label="mean error")
    top.legend()
    bottom.sharex(top)
    bottom.bar(ranks, counts, 0.8 * min(np.diff(ranks), default=1), color="grey")
    _label(top, "", "ranks")
    _label(bottom, "true rank", "images")
    return figure


def cumulative_score(cases: Sequence[Case], manifest: Manifest) -> Figure:
    (figure, axes), method = new_figure(), manifest.method
    found = np.array(
        [(p.initial_rank, p.global_rank, p.rank) for p in (c.prediction for c in cases)]
    )
    sizes = np.abs(found - [[case.sample.label] for case in cases]).T
    greatest, step = np.percentile(sizes, 98), method.rank_step
    if manifest.units:
        limits = np.linspace(0, greatest, 30)
    else:
        limits = np.arange(0, max(greatest, 2 * step) + 1, step)
    for name, own in zip(
        ("initial", "global", "local")[: 1 + len(method.stages)], sizes, strict=False
    ):
        axes.plot(limits, 100 * (own[:, None] <= limits).mean(0), ".-", label=name)
    _label(axes, "tolerance", "images within it (%)")
    axes.legend()
    return figure


def _way(case: Case, stage: int, steps: int) -> list[Rank]:
    """The rank before a stage and after each step. A walk that has settled stays where it is."""
    found = case.prediction
    way = [found.global_rank if stage else found.initial_rank]
    after = {s.step: s.rank for s in found.trace or [] if (s.regressor != "global") == stage}
    for step in range(1, steps + 1):
        way.append(after.get(step, way[-1]))
    return way


def by_step(cases: Sequence[Case], method: Method) -> Figure:
    figure, (left, right) = new_figure(1, 2, (9, 3.6))
    for stage, (_, steps) in enumerate(method.stages):
        ways, name = (
            np.array([_way(case, stage, steps) for case in cases]),
            ("global", "local")[stage],
        )
        left.plot(np.abs(ways - [[case.sample.label] for case in cases]).mean(0), ".-", label=name)
        right.plot(range(1, steps + 1), 100 * (np.diff(ways) == 0).mean(0), ".-", label=name)
    _label(left, "step", "MAE")
    _label(right, "step", "walks settled (%)")
    left.legend()
    return figure


def feature_space(references: Array, ranks: Array, manifest: Manifest, case: Case) -> Figure:
    figure, axes = new_figure(size=(7, 5.5))
    shown, first = manifest.units.rank, manifest.method.regressors[0]
    centred = references - references.mean(0)
    points = centred @ np.linalg.eigh(centred.T @ centred)[1][:, [-1, -2 % centred.shape[1]]]
    figure.colorbar(axes.scatter(*points.T, c=shown(ranks), s=6, alpha=0.6), label="rank")
    start = points[case.prediction.neighbours].mean(0)
    axes.plot(*start, "r*", markersize=16, label="the image, at the mean of its neighbours")
    windows = {(shown(window.lower), shown(window.upper)): window for window in first.windows}
    for step in [s for s in case.prediction.trace or [] if s.regressor == "global"][:5]:
        window = windows[step.lower, step.upper]
        ends = points[[window.lower_reference.index, window.upper_reference.index]]
        label = f"step {step.step}: references {step.lower} and {step.upper}, to {step.rank}"
        axes.plot(*ends.T, "o-", markeredgecolor="black", label=label)
    axes.set(xticks=[], yticks=[], title="The references on their two principal axes")
    axes.legend(fontsize=8)
    return figure


def walk(case: Case) -> Figure:
    trace = case.prediction.trace or []
    figure, axes = new_figure(size=(7, 1.6 + 0.4 * len(trace)))
    rows = range(len(trace))
    lower, upper = [step.lower for step in trace], [step.upper for step in trace]
    axes.hlines(rows, lower, upper, "lightsteelblue", linewidth=12, label="window")
    axes.plot([step.start for step in trace], rows, "o", color="grey", label="start")
    axes.plot([step.estimate for step in trace], rows, "D", color="tab:red", label="estimate")
    axes.axvline(case.sample.label, color="tab:green", linestyle="--", label="true rank")
    axes.set_yticks(rows, [f"{s.regressor}, step {s.step}, rho {s.rho:+.2f}" for s in trace])
    axes.set_ylim(len(trace) - 0.5, -0.5)
    _label(axes, "rank", "")
    figure.legend(loc="outside upper center", ncols=4)
    return figure


def worst(cases: Sequence[Case], manifest: Manifest) -> Figure:
    figure, grid = new_figure(3, 6, (11, 6.5))
    for axes in grid.flat:
        axes.axis("off")
    for axes, case in zip(grid.flat, sorted(cases, key=lambda c: -abs(c.error)), strict=False):
        image = case.sample.load(manifest.preprocessing)
        image.thumbnail((200, 200))
        axes.imshow(image)
        name, mark = plain_text(case.sample.name), ", unfamiliar" * bool(case.prediction.unfamiliar)
        title = f"{case.sample.label}, ranked {case.prediction.rank}{mark}\n{name}"
        axes.set_title(title, fontsize=7, parse_math=False)
    return figure


def confusion(matrix: dict[str, list[Any]]) -> Figure:
    figure, axes = new_figure(size=(7, 6))
    figure.colorbar(axes.imshow(matrix["counts"], cmap="Blues", origin="lower"), label="images")
    places = range(0, len(matrix["labels"]), -(-len(matrix["labels"]) // 15))
    names = [plain_text(matrix["labels"][place]) for place in places]
    axes.set_xticks(places, names, rotation=45, ha="right", parse_math=False)
    axes.set_yticks(places, names, parse_math=False)
    axes.set(xlabel="predicted rank", ylabel="true rank")
    return figure


def plain_text(text: str) -> str:
    """Short, and in characters that every font has."""
    return printable(text)[-26:].encode("ascii", "backslashreplace").decode()


def _name(threshold: str) -> str:
    # Between two dollar signs, matplotlib would read mathematics.
    return "at least " + plain_text(threshold).replace("$", r"\$")


def _finish(axes: Any, x: str, y: str) -> None:
    axes.set(xlabel=x, ylabel=y)
    axes.grid(alpha=0.3)
    axes.legend()


def trade_off(decisions: Mapping[str, Decision], scores: Mapping[str, Scores]) -> Figure:
    figure, axes = new_figure(size=(7, 5))
    for text, own in decisions.items():
        if not (scores[text]["above"] and scores[text]["below"]):
            axes.plot([], [], label=f"{_name(text)}: the list has one side only")
            continue
        cut_offs = np.append(np.unique(own.chances), np.inf)
        below, above = (
            100 * np.sort(side).searchsorted(cut_offs) / len(side)
            for side in (own.chances[~own.reached], own.chances[own.reached])
        )
        (line,) = axes.plot(100 - below, above, label=_name(text))
        for each in map(own.at, _MARKED):
            point = each["false_accept"], each["false_reject"]
            axes.plot(*point, "o", color=line.get_color(), clip_on=False)
            axes.annotate(each["cut_off"], point, (5, 4), textcoords="offset points", fontsize=8)
    if limit := next(iter(scores.values())).get("limit"):
        axes.axvline(limit["max_false_accept"], color="grey", linestyle="--", label="the limit")
    axes.set_xscale("symlog", linthresh=1, linscale=0.5)
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.set(xlim=(0, 100), ylim=(0, 100), title="Each cut-off is a point on the line")
    _finish(axes, "false accepts (%)", "false rejects (%)")
    return figure


def reliability(scores: Mapping[str, Scores]) -> Figure:
    figure, axes = new_figure(size=(6, 5.5))
    axes.plot([0, 1], [0, 100], "--", color="grey", label="chances that are right")
    for text, own in scores.items():
        chance, above, ends = (
            np.array([each[key] for each in own["reliability"]])
            for key in ("chance", "above", "above_interval")
        )
        axes.errorbar(chance, above, np.abs(ends.T - above), fmt="o", capsize=3, label=_name(text))
    _finish(axes, "the chance that was given", "images that are at the threshold or above (%)")
    return figure


def handed_over(decisions: Mapping[str, Decision]) -> Figure:
    (figure, axes), shares = new_figure(), range(91)
    for text, own in decisions.items():
        axes.plot(shares, [own.handing_over(each)["wrong"] for each in shares], label=_name(text))
    axes.set_ylim(bottom=0)
    _finish(axes, "the least sure cases, handed to a person (%)", "wrong among the rest (%)")
    return figure
