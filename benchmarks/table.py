"""Rewrite the tables of figures in the README and the manual, from the JSON beside this file."""

import re
from collections.abc import Callable
from pathlib import Path

from benchmarks.tables import FOLDER, accuracy, models, packed, speed, video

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
    ("models/README.md", models.errors_table),
    ("models/README.md", models.ages_table),
    ("models/README.md", models.people_table),
    ("models/README.md", models.decisions_table),
    ("models/README.md", models.mishaps_table),
    ("README.md", models.choice_table),
    ("docs/training.md", accuracy.labels_table),
    ("docs/speed.md", speed.backends_table),
    ("docs/speed.md", speed.peer_table),
    ("docs/video.md", video.tracks_table),
    ("docs/video.md", video.costs_table),
    ("docs/watching.md", video.decisions_table),
    ("docs/watching.md", video.endurance_table),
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
