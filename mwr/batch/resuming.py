"""What a killed job has done, read from its own file of results."""

import csv
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

from mwr.batch.chances import asked_in
from mwr.batch.formats import CSV_COLUMNS, stored_source
from mwr.batch.rows import Row
from mwr.batch.sources import Item
from mwr.errors import InputError, brief

# Those of the first release. A job goes on with the columns that it began with.
_FIRST_COLUMNS = CSV_COLUMNS[: CSV_COLUMNS.index("error") + 1]
_STARTS = {"jsonl": b'{"source": "', "csv": ",".join(_FIRST_COLUMNS).encode()}


@dataclass
class Done:
    kind: str
    inputs: Counter[str] = field(default_factory=Counter)
    """Those that are finished."""
    video: tuple[str, int] | None = None
    """The source and the last frame of a video that the file ends in."""
    pictures: int = 0
    errors: int = 0
    unfamiliar: int = 0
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
        self.pictures += 1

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
            unfamiliar = False
            for row in _rows(file, kind):
                if "error" not in row and "rank" not in row and "faces" not in row:
                    raise ValueError("no result")
                done.faces = done.faces if "error" in row else "faces" in row
                if kind == "jsonl" and "rank" in row:
                    done.asked = asked_in(row, row.get("at_least", ()))
                unfamiliar |= str(row.get("unfamiliar")) == "True"
                if int(row.get("face", 0)) + 1 >= int(row.get("faces", 0)):
                    done.add(row["source"], int(row["frame"]) if "frame" in row else None)
                    done.errors += "error" in row
                    done.unfamiliar, unfamiliar = done.unfamiliar + unfamiliar, False
                    done.length = file.tell()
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
