"""One job: its inputs, what ranks them, and where its rows go."""

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mwr.errors import InputError
from mwr.files import PathLike
from mwr.progress import progress
from mwr.runtime.bundle import Bundle
from mwr.runtime.jobs.drawing import Gallery
from mwr.runtime.jobs.formats import FORMATS, parquet_writer, text_writer
from mwr.runtime.jobs.resuming import Done, read_done
from mwr.runtime.jobs.rows import Ranker
from mwr.runtime.jobs.sources import expand, is_camera, with_frames
from mwr.runtime.predictor import Predictor

_SUFFIXES = {".csv": "csv", ".parquet": "parquet", ".txt": "table"}


@dataclass(frozen=True)
class Summary:
    pictures: int
    errors: int
    """Both counts include what a resumed job had done before."""


def predict(
    bundle: PathLike,
    inputs: Sequence[PathLike],
    *,
    out: PathLike | None = None,
    format: str | None = None,
    resume: bool = False,
    faces: bool = False,
    trace: bool = False,
    draw: PathLike | None = None,
    ray: str | None = None,
    workers: int | None = None,
    **options: Any,
) -> Summary:
    """Write rows to `out`, or to stdout. `options` are those of `Predictor`."""
    path = Path(out) if out else None
    kind = format or (_SUFFIXES.get(path.suffix.lower(), "jsonl") if path else "table")
    _check(inputs, path, kind, resume, trace, draw, ray)
    done = read_done(path, kind, faces) if path and path.exists() else Done(kind)
    pictures, errors = sum(done.pictures.values()), done.errors
    with ExitStack() as stack:
        if ray:
            from mwr.runtime.jobs.cluster import connect, rank_on_cluster

            manifest = Bundle(bundle).manifest
            stack.enter_context(connect(ray))
            items = done.skip(expand(inputs))
            results = rank_on_cluster(bundle, items, workers, faces=faces, trace=trace, **options)
        else:
            model = stack.enter_context(Predictor(bundle, **options))
            manifest = model.manifest
            if faces:
                model.face_finder()
            ranker = Ranker(model, faces, trace, Gallery(Path(draw)) if draw else None)
            results = ranker(done.skip(with_frames(expand(inputs))))
        stack.enter_context(closing(results))  # type: ignore[type-var]
        if path and kind == "parquet":
            write = stack.enter_context(parquet_writer(path))
        else:
            file = sys.stdout
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
                file = stack.enter_context(path.open("a", encoding="utf-8", newline=""))
                file.truncate(done.length)
            write = text_writer(file, kind, manifest, faces, header=not done.length)
        for rows in progress(results, "pictures") if path else results:
            write(rows)
            pictures, errors = pictures + 1, errors + ("error" in rows[0])
    return Summary(pictures, errors)


def _check(
    inputs: Sequence[PathLike],
    out: Path | None,
    kind: str,
    resume: bool,
    trace: bool,
    draw: PathLike | None,
    ray: str | None,
) -> None:
    if isinstance(inputs, str | os.PathLike):
        raise InputError("inputs is a list of files, folders or patterns")
    if kind not in FORMATS:
        raise InputError(f"the format is one of {', '.join(FORMATS)}, not '{kind}'")
    if not out and (resume or kind == "parquet"):
        raise InputError(f"{'--resume' if resume else 'Parquet'} needs --out FILE")
    if resume and (kind not in ("csv", "jsonl") or any(is_camera(str(each)) for each in inputs)):
        raise InputError("only a job that reads files and writes CSV or JSON lines can resume")
    if out and out.exists() and not resume:
        raise InputError(f"{out} exists: add --resume to continue it, or choose another --out")
    if trace and kind == "csv":
        raise InputError("a trace does not fit in CSV: use --format jsonl")
    if draw and ray:
        raise InputError("--draw works on one machine: leave out --ray")
    for each in inputs if draw else ():
        if (
            draw
            and os.path.isdir(each)
            and Path(draw).resolve().is_relative_to(Path(each).resolve())
        ):
            raise InputError(f"the drawings would become inputs: put --draw outside {each}")
