"""How a run has learnt: its metrics, as a file, in the log and as a picture."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mwr.errors import MissingExtraError, require
from mwr.files import atomic_file
from mwr.train.run_folder import CURVE, ENCODER, METRICS

log = logging.getLogger(__name__)

SHARED = "shared"
_ERRORS = {"initial_mae": "first guess", "global_mae": "global stage", "mae": "final"}


def read_metrics(folder: Path) -> list[dict[str, Any]]:
    path = folder / METRICS
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


def write_metrics(folder: Path, metrics: Sequence[dict[str, Any]]) -> None:
    with atomic_file(folder / METRICS) as scratch:
        scratch.write_text("".join(json.dumps(each) + "\n" for each in metrics))


def log_row(row: dict[str, Any]) -> None:
    log.info(
        f"{row[ENCODER]}, epoch %(epoch)d: loss %(loss).3f, validation MAE %(initial_mae).2f "
        "initial, %(global_mae).2f global, %(mae).2f final (%(seconds).0f s)",
        row,
    )


def draw(folder: Path, metrics: Sequence[dict[str, Any]]) -> bool:
    """Returns whether it could."""
    try:
        _draw_curve(folder / CURVE, metrics)
    except MissingExtraError as error:
        log.warning("The learning curve is not drawn: %s", error)
        return False
    return True


def _draw_curve(path: Path, metrics: Sequence[dict[str, Any]]) -> None:
    """A row for each encoder: its training loss, and its errors on the validation images."""
    names = list(dict.fromkeys(row[ENCODER] for row in metrics))
    figure = require("matplotlib.figure", "plots").Figure((9, 3 * len(names)), layout="constrained")
    for name, (left, right) in zip(
        names, figure.subplots(len(names), 2, squeeze=False), strict=True
    ):
        rows = [row for row in metrics if row[ENCODER] == name]
        epochs = [row["epoch"] for row in rows]
        left.plot(epochs, [row["loss"] for row in rows], ".-")
        for key, label in _ERRORS.items():
            right.plot(epochs, [row[key] for row in rows], ".-", label=label)
        kept = [row for row in rows if row["best"]][-1]
        right.plot(kept["epoch"], kept["mae"], "k*", markersize=12, label="kept")
        right.legend()
        for axes, what in ((left, "training loss"), (right, "validation MAE")):
            axes.set(xlabel=f"epoch of the {name} encoder", ylabel=what)
            axes.locator_params(axis="x", integer=True)
            axes.grid(alpha=0.3)
    with atomic_file(path) as scratch:
        figure.savefig(scratch, format="png", dpi=110)
