"""One job: its inputs, what ranks them, and where its rows go."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO, cast

from typing_extensions import Unpack

from mwr.batch.drawing import check_film, names_film, open_canvas
from mwr.batch.formats import FORMATS, Write, parquet_writer, text_writer
from mwr.batch.resuming import Done, read_done
from mwr.batch.rows import Ranker, Row
from mwr.batch.sources import expand
from mwr.bundle.reader import Bundle
from mwr.data.video import check_every, is_live, is_stream
from mwr.errors import InputError
from mwr.files import PathLike
from mwr.progress import progress
from mwr.runtime.predictor import Predictor, PredictorOptions

_SUFFIXES = {".csv": "csv", ".parquet": "parquet", ".txt": "table"}


@dataclass(frozen=True)
class Summary:
    """What `predict` did. The counts include what a resumed job had done before."""

    pictures: int
    """The images and video frames, with the inputs that failed."""
    errors: int
    """How many of them failed."""
    rows: list[Row] = field(default_factory=list, repr=False, hash=False)
    """The results, if there was no `out` to write them to. Each is a JSON line's fields."""
    unfamiliar: int = field(default=0, compare=False)
    """How many of the pictures had a result that is marked `unfamiliar`."""


def predict(
    bundle: PathLike,
    inputs: Sequence[PathLike],
    *,
    out: PathLike | TextIO | None = None,
    format: str | None = None,
    resume: bool = False,
    faces: bool = False,
    trace: bool = False,
    draw: PathLike | None = None,
    ray: str | None = None,
    workers: int | None = None,
    every: int = 1,
    summary: bool = False,
    **options: Unpack[PredictorOptions],
) -> Summary:
    """Rank the images in files, folders, patterns, videos and cameras.

    The rows are written to `out`, a path or an open text file, as they come. Without `out` they
    are returned in `Summary.rows`. An input that cannot be read gets a row with `error`.
    `draw` is a folder, or for one video the name of a video file.
    """
    path = Path(out) if out and isinstance(out, str | os.PathLike) else None
    kind = format or (_SUFFIXES.get(path.suffix.lower(), "jsonl") if path else "table")
    _check(inputs, path, kind, resume, trace)
    drawn = Path(draw) if draw else None
    _check_drawing(inputs, drawn, resume, ray)
    check_every(every)
    if summary and (not faces or resume or trace):
        raise InputError("--summary needs --faces, and goes with neither --resume nor --trace")
    done = read_done(path, kind, faces) if path and path.exists() else Done(kind)
    pictures, errors, kept = done.pictures, done.errors, list[Row]()
    unfamiliar = done.unfamiliar
    with ExitStack() as stack:
        if ray:
            from mwr.batch.cluster import rank_on_cluster
            from mwr.batch.ray_connection import connect

            manifest = Bundle(bundle).manifest
            stack.enter_context(connect(ray))
            items = done.skip(expand(inputs))
            results = rank_on_cluster(bundle, items, workers, faces=faces, trace=trace, **options)
        else:
            model = stack.enter_context(Predictor(bundle, **options))
            manifest = model.manifest
            if faces:
                model.face_finder()
            canvas = stack.enter_context(open_canvas(drawn, manifest.classes))
            results = Ranker(model, faces, trace, canvas, every)(done.skip(expand(inputs)))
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


def _check(
    inputs: Sequence[PathLike], out: Path | None, kind: str, resume: bool, trace: bool
) -> None:
    if isinstance(inputs, str | os.PathLike):
        raise InputError("inputs is a list of files, folders or patterns")
    if kind not in FORMATS:
        raise InputError(f"the format is one of {', '.join(FORMATS)}, not '{kind}'")
    if not out and (resume or kind == "parquet"):
        raise InputError(f"{'--resume' if resume else 'Parquet'} needs --out FILE")
    if resume and (kind not in ("csv", "jsonl") or any(is_live(str(each)) for each in inputs)):
        raise InputError("only a job that reads files and writes CSV or JSON lines can resume")
    if out and out.exists() and not resume:
        raise InputError(f"{out} exists: add --resume to continue it, or choose another --out")
    if trace and kind == "csv":
        raise InputError("a trace does not fit in CSV: use --format jsonl")


def _check_drawing(
    inputs: Sequence[PathLike], draw: Path | None, resume: bool, ray: str | None
) -> None:
    if draw is None:
        return
    if ray:
        raise InputError("--draw works on one machine: leave out --ray")
    if names_film(draw):
        if (
            resume
            or len(inputs) != 1
            or not is_stream(os.fspath(inputs[0]))
            or os.path.isdir(inputs[0])
        ):
            raise InputError(
                "a drawn video needs one video as input, and no --resume: name a folder"
            )
        check_film(draw)
        return
    for each in inputs:
        if os.path.isdir(each) and draw.resolve().is_relative_to(Path(each).resolve()):
            raise InputError(f"the drawings would become inputs: put --draw outside {each}")
