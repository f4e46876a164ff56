"""The figure of a benchmark's speeds."""

from typing import Any

from matplotlib.figure import Figure


def speeds(result: dict[str, Any]) -> Figure:
    rows = sorted(result["results"] + result["baselines"], key=lambda row: row["batch"])
    figure = Figure(figsize=(7, 1.5 + 0.35 * len(rows)), layout="constrained")
    axes = figure.subplots()
    names = [f"{row['backend']} {row['precision']}, batch {row['batch']}" for row in rows]
    colours = ["grey" if row in result["baselines"] else "tab:blue" for row in rows]
    axes.bar_label(axes.barh(names, [row["fps"] for row in rows], color=colours), fmt="%.1f")
    axes.set(xlabel="images a second, from arrays", title=result["results"][0]["hardware"])
    axes.margins(x=0.12)
    axes.invert_yaxis()
    return figure
