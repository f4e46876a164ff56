"""Figures of decisions, with a line for each threshold."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from mwr.bench.accuracy.decisions import Decision, Scores
from mwr.bench.accuracy.plots import new_figure, plain_text

_MARKED = (0.1, 0.5, 0.9, 0.99)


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
