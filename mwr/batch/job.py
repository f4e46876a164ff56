"""One job: its inputs, what ranks them, and where its rows go."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TextIO, cast

from mwr.batch.chances import ChanceColumns, asked_in, flags_for
from mwr.batch.drawing import check_video_name, names_video, open_canvas
from mwr.batch.formats import Write, parquet_writer, text_writer
from mwr.batch.options import JobOptions
from mwr.batch.resuming import Done, begin, check_same, identity, read_done
from mwr.batch.rows import Ranker, Row
from mwr.batch.sources import Item, expand, takes_jpegs_in
from mwr.batch.tracks import Summariser
from mwr.bundle.subject import FACES
from mwr.bundle.thin.completing import open_whole
from mwr.data.video.live import is_live
from mwr.data.video.reading import is_stream, shown_name
from mwr.errors import InputError
from mwr.files import PathLike, locked, writing
from mwr.progress import progress
from mwr.runtime.crops import finds_faces
from mwr.runtime.options import PredictorOptions
from mwr.runtime.predictor import Predictor
from mwr.runtime.results.chances import Extras

log = logging.getLogger(__name__)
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
    faces: int = 0
    """How many faces were found and ranked in all the pictures."""
    unfamiliar_faces: int = 0
    """How many of those are marked `unfamiliar`."""


def predict(bundle: PathLike, inputs: Sequence[PathLike], **options: Any) -> Summary:
    """Rank the images in files, folders, patterns, videos and cameras.

    The rows are written to `out`, a path or an open text file, as they come. Without `out` they
    are returned in `Summary.rows`. An input that cannot be read gets a row with `error`.
    The keywords are the `JobOptions`, the `Extras` and the `PredictorOptions`.
    """
    if isinstance(inputs, str | os.PathLike):
        raise InputError("inputs is a list of files, folders or patterns")
    job, extras = JobOptions.take(options), Extras.take(options)
    source = open_whole(bundle, options.get("cache_dir"))
    asked, manifest = PredictorOptions(**options), source.manifest
    extras.check(manifest)
    job = replace(job, faces=finds_faces(manifest, job.faces, asked.aligned))
    path = Path(job.out) if job.out and isinstance(job.out, str) else None
    kind = job.format or (_SUFFIXES.get(path.suffix.lower(), "jsonl") if path else "table")
    with ExitStack() as stack:
        if path:
            stack.enter_context(locked(path))
        _check(inputs, path, kind, job)
        _check_drawing(inputs, path, job)
        done, this = Done(kind), identity(source, inputs, job, asked)
        if path and path.exists():
            done = read_done(path, kind)
            job = _resumed(path, done, inputs, this, job, manifest.subject == FACES)
            if done.asked not in (None, asked_in(ChanceColumns(manifest, extras).short)):
                begun = flags_for(done.asked or frozenset())
                raise InputError(f"{path} was begun with {begun}: do the same")
        summariser = Summariser(manifest, extras) if job.summary else None
        ranking = _ranking(
            stack, source.path if job.ray else bundle, job, extras, options, summariser
        )
        results = stack.enter_context(closing(ranking(done.skip(expand(inputs)))))
        kept: list[Row] = []
        write: Write = kept.extend
        if path and kind == "parquet":
            write = stack.enter_context(parquet_writer(path, manifest, job.summary, extras))
        elif job.out:
            file = cast(TextIO, job.out)
            if path:
                if kind != "table" and not job.summary:
                    begin(path, this)
                stack.enter_context(writing(path))
                file = stack.enter_context(_append(path, done.length))
            write = text_writer(file, kind, manifest, job.faces, done.columns, job.summary, extras)
        if summariser:
            write = stack.enter_context(summariser.writing(write))
        for rows in progress(results, "pictures") if path else results:
            write(rows)
            done.counts.add(rows)
    return Summary(rows=kept, **vars(done.counts))


def _resumed(
    path: Path,
    done: Done,
    inputs: Sequence[PathLike],
    this: dict[str, Any],
    job: JobOptions,
    of_faces: bool,
) -> JobOptions:
    if done.counts.pictures:
        check_same(path, this)
        done.check_inputs(path, expand(inputs))
    if done.faces in (None, job.faces):
        return job
    if done.faces or not of_faces:
        raise InputError(f"{path} was begun with{'out' * job.faces} --faces: do the same")
    log.warning("%s was begun on whole pictures, and goes on so. A new job would find faces", path)
    return replace(job, faces=False)


def _ranking(
    stack: ExitStack,
    bundle: PathLike,
    job: JobOptions,
    extras: Extras,
    options: dict[str, Any],
    summariser: Summariser | None,
) -> Callable[[Iterator[Item]], Any]:
    """What makes a generator of each picture's rows."""
    if job.ray:
        from mwr.batch.cluster import rank_on_cluster
        from mwr.batch.ray_connection import connect

        stack.enter_context(connect(job.ray))
        options = options | {"faces": job.faces, "aligned": not job.faces, "trace": job.trace}
        return partial(rank_on_cluster, bundle, workers=job.workers, **options, **vars(extras))
    model = stack.enter_context(Predictor(bundle, **options))
    if job.faces:
        model.face_finder()
    canvas = stack.enter_context(open_canvas(Path(job.draw))) if job.draw else None
    meet = summariser.meet if summariser else None
    return Ranker(model, job.faces, job.trace, canvas, job.every, extras, meet)


def _append(path: Path, length: int) -> TextIO:
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("a", encoding="utf-8", newline="")
    file.truncate(length)
    return file


def _check(inputs: Sequence[PathLike], out: Path | None, kind: str, job: JobOptions) -> None:
    resume, trace = job.resume, job.trace
    if job.summary and (not job.faces or resume or trace):
        raise InputError("--summary needs faces, and goes with neither --resume nor --trace")
    if not out and (resume or kind == "parquet"):
        raise InputError(f"{'--resume' if resume else 'Parquet'} needs --out FILE")
    if resume and (kind not in ("csv", "jsonl") or any(is_live(str(each)) for each in inputs)):
        raise InputError("only a job that reads files and writes CSV or JSON lines can resume")
    if any(is_live(os.fspath(each)) for each in inputs[:-1]):
        raise InputError("no input after a live one would be reached: mwr watch follows several")
    if out and out.exists() and not resume:
        raise InputError(f"{out} exists: add --resume to continue it, or choose another --out")
    if trace and kind == "csv":
        raise InputError("a trace does not fit in CSV: use --format jsonl")


def _check_drawing(inputs: Sequence[PathLike], out: Path | None, job: JobOptions) -> None:
    if not job.draw:
        return
    draw = Path(job.draw)
    if out and draw.resolve().is_relative_to(out.resolve()):
        raise InputError(f"--out and --draw both name {out}: choose another for one of them")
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
        if takes_jpegs_in(name := os.fspath(each), draw):
            shown = shown_name(name)
            raise InputError(f"the drawings would become inputs: put --draw outside {shown}")
