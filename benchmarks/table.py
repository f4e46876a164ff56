"""Rewrite the tables of figures in the README and the manual, from the JSON beside this file."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.tables import FOLDER, accuracy, packed, speed

TABLES: tuple[tuple[str, Callable[[], str]], ...] = (
    ("README.md", speed.rates_table),
    ("README.md", speed.gpu_rates),
    ("README.md", speed.headline_table),
    ("docs/speed.md", speed.rates_table),
    ("docs/speed.md", speed.stages_table),
    ("docs/speed.md", speed.comparison_table),
    ("docs/speed.md", speed.breakdown_table),
    ("docs/speed.md", speed.processes_table),
    ("docs/serving.md", speed.serving_table),
    ("docs/deployment.md", packed.agreement_table),
    ("docs/deployment.md", packed.costs_table),
    ("docs/adapting.md", accuracy.adapting_table),
    ("docs/predicting.md", accuracy.familiarity_table),
    ("models/README.md", accuracy.models_table),
    *(("models/README.md", partial(accuracy.ages_table, each)) for each in accuracy.MODELS),
    ("models/README.md", accuracy.decisions_table),
    ("models/README.md", accuracy.calibration_table),
    ("README.md", accuracy.choice_table),
    ("docs/accuracy.md", accuracy.paper_table),
    ("docs/decisions.md", accuracy.knees_table),
)


def _rewrite(page: Path, new: str) -> None:
    """Replace the table that begins with the same two columns."""
    start, text = re.escape("|".join(new.split("|")[:3])), page.read_text(encoding="utf-8")
    if new == speed.gpu_rates():
        text = text.replace(speed.NO_GPU_FIGURES, new)
    if new.startswith("|"):
        text = re.sub(rf"(?m)^{start}.*\n(\|.*\n)*", lambda _: new, text)
    page.write_text(text, encoding="utf-8")


def rewrite() -> None:
    for page, make in TABLES:
        _rewrite(FOLDER.parent / page, make())


if __name__ == "__main__":
    rewrite()
