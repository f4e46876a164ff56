"""What a job can be told, besides the `PredictorOptions`."""

from dataclasses import dataclass
from typing import TextIO

from mwr.files import PathLike
from mwr.options import Options, option


@dataclass(frozen=True)
class JobOptions(Options):
    """What `predict` gives, and where."""

    faces: bool = option(False, "Find and rank every face, as a model of faces does anyway.")
    trace: bool = option(False, "Show each step of the walk.")
    every: int = option(1, "Rank one frame of a video in this many.", "N", least=1)
    summary: bool = option(False, "Give a row for each track of a face in a video.")
    draw: PathLike | None = option(
        None, "Write the pictures with their boxes and ranks.", "DIR|VIDEO"
    )
    format: str | None = option(
        None,
        "Default: a table, or what the suffix of --out says.",
        choices=("table", "csv", "jsonl", "parquet"),
    )
    out: PathLike | TextIO | None = option(None, "Write the rows here.", "FILE")
    resume: bool = option(False, "Continue the job in --out.")
    ray: str | None = option(None, "Spread the job over a Ray cluster.", "ADDRESS|local")
    workers: int | None = option(None, "The most Ray actors.", least=1)
