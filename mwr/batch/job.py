"""One job: its inputs, what ranks them, and where its rows go."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO, cast

from mwr.batch.drawing import check_video_name, names_video, open_canvas
from mwr.batch.formats import Write, parquet_writer, text_writer
from mwr.batch.options import JobOptions
from mwr.batch.resuming import Done, read_done
from mwr.batch.rows import Ranker, Row
from mwr.batch.sources import expand
from mwr.bundle.reader import Bundle
from mwr.data.video import is_live, is_stream
from mwr.errors import InputError
from mwr.files import PathLike
from mwr.progress import progress
from mwr.runtime.predictor import Predictor

_SUFFIXES = {".csv": "csv", ".parquet": "parquet", ".txt": "table"}


@dataclass(frozen=True)
class Summary:
    """What `predict` did. The counts include what a resumed job had done before."""

    pictures: int
    """The images and video frames, with the inputs that failed."""
    errors: int
    """How many of them failed."""
    rows: list[Row] = field(default_factory=list, repr=False)
    """The results, if there was no `out` to write them to. Each is a JSON line's fields."""
    unfamiliar: int = 0
    """How many of the pictures had a result that is marked `unfamiliar`."""


def predict(bundle: PathLike, inputs: Sequence[PathLike], **options: Any) -> Summary:
    """Rank the images in files, folders, patterns, videos and cameras.

    The rows are written to `out`, a path or an open text file, as they come. Without `out` they
    are returned in `Summary.rows`. An input that cannot be read gets a row with `error`.
    The keywords are the `JobOptions` and the `PredictorOptions`.
    """
    job = JobOptions.take(options)
    out, faces, trace, summary = job.out, job.faces, job.trace, job.summary
    path = Path(out) if out and isinstance(out, str) else None
    kind = job.format or (_SUFFIXES.get(path.suffix.lower(), "jsonl") if path else "table")
    _check(inputs, path, kind, job)
    drawn = Path(job.draw) if job.draw else None
    _check_drawing(inputs, drawn, job)
    done = read_done(path, kind, faces) if path and path.exists() else Done(kind)
    pictures, errors, kept = done.pictures, done.errors, list[Row]()
    unfamiliar = done.unfamiliar
    with ExitStack() as stack:
        if job.ray:
            from mwr.batch.cluster import rank_on_cluster
            from mwr.batch.ray_connection import connect

            manifest = Bundle(bundle).manifest
            stack.enter_context(connect(job.ray))
            items = done.skip(expand(inputs))
            options |= {"faces": faces, "trace": trace}
            results = rank_on_cluster(bundle, items, job.workers, **options)
        else:
            model = stack.enter_context(Predictor(bundle, **options))
            manifest = model.manifest
            if faces:
                model.face_finder()
            canvas = stack.enter_context(closing(open_canvas(drawn))) if drawn else None
            results = Ranker(model, faces, trace, canvas, job.every)(done.skip(expand(inputs)))
        stack.enter_context(closing(results))  # type: ignore[type-var]
        write: Write = kept.extend
        if path and kind == "parquet":
            write = stack.enter_context(parquet_writer(path, manifest, summary))
        elif out:
            file = stack.enter_context(_append(path, done.length)) if path else cast(TextIO, out)
            write = text_writer(file, kind, manifest, faces, done.columns, summary)
        if summary:
            from mwr.batch.tracks import summarising

            write = stack.enter_context(summarising(write))
        for rows in progress(results, "pictures") if path else results:
            write(rows)
            pictures, errors = pictures + 1, errors + ("error" in rows[0])
            unfamiliar += any(row.get("unfamiliar") for row in rows)
    return Summary(pictures, errors, kept, unfamiliar)


def _append(path: Path, length: int) -> TextIO:
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("a", encoding="utf-8", newline="")
    file.truncate(length)
    return file


def _check(inputs: Sequence[PathLike], out: Path | None, kind: str, job: JobOptions) -> None:
    resume, trace = job.resume, job.trace
    if isinstance(inputs, str | os.PathLike):
        raise InputError("inputs is a list of files, folders or patterns")
    if job.summary and (not job.faces or resume or trace):
        raise InputError("--summary needs --faces, and goes with neither --resume nor --trace")
    if not out and (resume or kind == "parquet"):
        raise InputError(f"{'--resume' if resume else 'Parquet'} needs --out FILE")
    if resume and (kind not in ("csv", "jsonl") or any(is_live(str(each)) for each in inputs)):
        raise InputError("only a job that reads files and writes CSV or JSON lines can resume")
    if out and out.exists() and not resume:
        raise InputError(f"{out} exists: add --resume to continue it, or choose another --out")
    if trace and kind == "csv":
        raise InputError("a trace does not fit in CSV: use --format jsonl")


def _check_drawing(inputs: Sequence[PathLike], draw: Path | None, job: JobOptions) -> None:
    if draw is None:
        return
    if job.ray:
        raise InputError("--draw works on one machine: leave out --ray")
    if names_video(draw):
        one = len(inputs) == 1 and is_stream(os.fspath(inputs[0])) and not os.path.isdir(inputs[0])
        if job.resume or not one:
            raise InputError(
                "a drawn video needs one video as input, and no --resume: name a folder"
            )
        check_video_name(draw)
        return
    for each in inputs:
        if os.path.isdir(each) and draw.resolve().is_relative_to(Path(each).resolve()):
            raise InputError(f"the drawings would become inputs: put --draw outside {each}")
