"""What a killed job has done, from its own file of results, and what it began with, from a
hidden file beside that.
"""

import csv
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO

from mwr.batch.chances import asked_in
from mwr.batch.formats import CSV_COLUMNS, stored_source
from mwr.batch.rows import Row
from mwr.batch.sources import Item
from mwr.bundle.manifest import MANIFEST
from mwr.bundle.reader import Bundle
from mwr.errors import InputError, brief
from mwr.files import PathLike, beside, checksum, write_json
from mwr.options import Options, flag_of

# Those of the first release. A job goes on with the columns that it began with.
_FIRST_COLUMNS = CSV_COLUMNS[: CSV_COLUMNS.index("error") + 1]
_STARTS = {"jsonl": b'{"source": "', "csv": ",".join(_FIRST_COLUMNS).encode()}
# The options that change a row. Where and how fast a job runs may change as it goes.
_DECISIVE = (
    *("faces", "aligned", "trace", "every", "precision", "bits", "fast_decode"),
    *("min_score", "min_face", "thorough", "detector"),
)
_MODEL, _FOLDER = "model", "working folder"


@dataclass
class Counts:
    """Those of a `Summary`."""

    pictures: int = 0
    errors: int = 0
    unfamiliar: int = 0
    faces: int = 0
    unfamiliar_faces: int = 0

    def add(self, rows: Sequence[Row]) -> None:
        """One picture's rows, as they are written or as a file gives them back."""
        marks = [str(row.get("unfamiliar")) == "True" for row in rows]
        self.pictures += 1
        self.errors += "error" in rows[0]
        self.unfamiliar += any(marks)
        if "face" in rows[0]:
            self.faces += len(rows)
            self.unfamiliar_faces += sum(marks)


@dataclass
class Done:
    kind: str
    inputs: Counter[str] = field(default_factory=Counter)
    """Those that are finished."""
    video: tuple[str, int] | None = None
    """The source and the last frame of a video that the file ends in."""
    counts: Counts = field(default_factory=Counts)
    faces: bool | None = None
    """Whether its rows are of faces, once it has one that is no error."""
    columns: tuple[str, ...] = ()
    """Those of the file's header, once it has a whole picture."""
    asked: frozenset[str] | None = None
    """The chances that its rows have, once that shows."""
    length: int = 0
    """The bytes that hold every row of those pictures. What follows is part of a picture."""

    def add(self, source: str, frame: int | None) -> None:
        """A video is finished by its error row, or once another input follows it."""
        if self.video and (
            source != self.video[0] or (frame is not None and frame <= self.video[1])
        ):
            self.inputs[self.video[0]] += 1
        self.video = None if frame is None else (source, frame)
        self.inputs[source] += frame is None

    def check_inputs(self, path: Path, items: Iterable[Item]) -> None:
        """Under another spelling a file would get a second row. One that is gone is no fault."""
        lacking = set(self.inputs)
        for item in items:
            lacking.discard(stored_source(item.source, self.kind))
            if not lacking:
                return
        if lost := lacking if lacking == set(self.inputs) else set(filter(os.path.exists, lacking)):
            raise InputError(
                f"{path} was begun with {brief(min(lost))}, which these inputs do not name: "
                "spell them as that command did, or choose another --out"
            )

    def skip(self, items: Iterable[Item]) -> Iterator[Item]:
        left, video = self.inputs.copy(), self.video
        for item in items:
            key = stored_source(item.source, self.kind)
            if left[key]:
                left[key] -= 1
            elif video and key == video[0]:
                yield replace(item, first_frame=video[1] + 1)
                video = None
            else:
                yield item


def read_done(path: Path, kind: str) -> Done:
    done = Done(kind)
    with path.open("rb") as file:
        try:
            if not _STARTS[kind].startswith(file.read(len(_STARTS[kind]))):
                raise ValueError("another start")
            picture: list[Row] = []
            for row in _rows(file, kind):
                if "error" not in row and "rank" not in row and "faces" not in row:
                    raise ValueError("no result")
                done.faces = done.faces if "error" in row else "faces" in row
                if kind == "jsonl" and "rank" in row:
                    done.asked = asked_in(row, row.get("at_least", ()))
                picture.append(row)
                if int(row.get("face", 0)) + 1 >= int(row.get("faces", 0)):
                    done.add(row["source"], int(row["frame"]) if "frame" in row else None)
                    done.counts.add(picture)
                    done.length, picture = file.tell(), []
            if done.length and kind == "csv":
                file.seek(0)
                done.columns = tuple(next(csv.reader([file.readline().decode()])))
                done.asked = asked_in(done.columns)
        except (ValueError, KeyError, TypeError, csv.Error) as error:
            raise InputError(
                f"{path} does not hold {kind} results of mwr predict: choose another --out"
            ) from error
    return done


def _rows(file: BinaryIO, kind: str) -> Iterator[Row]:
    file.seek(0)
    lines = (line.decode() for line in iter(file.readline, b"") if line.endswith(b"\n"))
    if kind == "jsonl":
        yield from map(json.loads, lines)
        return
    try:
        for row in csv.DictReader(lines, strict=True):
            yield {name: value for name, value in row.items() if value or name == "source"}
    except csv.Error:
        if file.read(1):  # At the very end it is a name with a line break, cut by the kill.
            raise


def identity(bundle: Bundle, inputs: Sequence[PathLike], *options: Options) -> dict[str, Any]:
    given = {k: v for each in options for k, v in vars(each).items() if k in _DECISIVE}
    if given["detector"] and os.path.isfile(given["detector"]):
        given["detector"] = checksum(Path(given["detector"]))
    given[_MODEL] = checksum(bundle.path / MANIFEST)
    given[_FOLDER] = None if all(map(os.path.isabs, inputs)) else os.getcwd()
    return dict(json.loads(json.dumps(given)))


def begin(out: Path, job: dict[str, Any]) -> None:
    write_json(beside(out, ".job"), job)


def check_same(out: Path, job: dict[str, Any]) -> None:
    """A job of an earlier release has no such file, and is known from now on."""
    if not (path := beside(out, ".job")).exists():
        return
    try:
        begun = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged: remove it to resume without its check") from error
    changes = []
    for key in sorted(begun.keys() & job.keys()):
        if (old := begun[key]) == job[key]:
            continue
        if key == _MODEL:
            changes.append("another model")
        elif key != _FOLDER:
            changes.append(f"{flag_of(key)} {old}, not {job[key]}")
        elif old and os.path.isdir(old):  # One that has moved took its files along.
            changes.append(f"the working folder {old}")
    if changes:
        raise InputError(
            f"{out} was begun with {'; '.join(changes)}: repeat that command, "
            "or choose another --out"
        )
