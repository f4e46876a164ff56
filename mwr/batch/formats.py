"""Rows as JSON lines, as CSV, as a table for the terminal, or as Parquet."""

import csv
import io
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from mwr.batch.rows import Row
from mwr.bundle.manifest import Manifest
from mwr.data.text import FORMULA_STARTS, cell, printable, table
from mwr.errors import require
from mwr.files import atomic_file

FORMATS = ("table", "csv", "jsonl", "parquet")
FIRST_CSV_COLUMNS = (
    *("source", "frame", "faces", "face", "rank", "label", "value", "low", "high"),
    *("x", "y", "width", "height", "initial_rank", "global_rank", "converged", "error"),
)
"""Those of the first release. A job that it began goes on with just these."""
CSV_COLUMNS = (
    *(*FIRST_CSV_COLUMNS, "familiarity", "unfamiliar", "walk_rank", "walk_value"),
    *("score", "time", "track", "track_rank"),
)
TRACK_COLUMNS = ("source", "track", "track_rank", "frames", "start", "end", "error")
"""Those of `--summary`."""
_ROWS_IN_GROUP = 50_000

Write = Callable[[Sequence[Row]], None]


def _flat(row: Row) -> Row:
    parts = {"interval": ("low", "high"), "box": ("x", "y", "width", "height")}
    return row | {
        name: value
        for key, names in parts.items()
        for name, value in zip(names, row.get(key, ()), strict=False)
    }


def stored_source(source: str, kind: str) -> str:
    """A name as the format holds it. In CSV it is no formula, and is still the file's path."""
    if kind == "jsonl":
        return source
    source = source.encode(errors="backslashreplace").decode()
    return f"./{source}" if kind == "csv" and source.startswith(FORMULA_STARTS) else source


def _csv_line(columns: Sequence[str], row: Row) -> str:
    cells = _flat(row) | {"source": stored_source(row["source"], "csv")}
    for key in cells.keys() & {"label", "error"}:
        cells[key] = "'" * cells[key].startswith(FORMULA_STARTS) + printable(cells[key])
    line = io.StringIO()
    csv.writer(line).writerow(cells.get(column, "") for column in columns)
    return line.getvalue()


class _Table:
    """Its columns have fixed widths and the name comes last, so rows can appear one by one."""

    def __init__(self, manifest: Manifest, faces: bool, summary: bool) -> None:
        label = max(map(len, ("label", *manifest.classes)))
        rank = max(4, *(len(str(value)) for value in (0, *manifest.units.values)))
        self.widths = {"rank": rank + 1, "value": rank + 4}
        self.widths |= {"label": label} if manifest.classes else {}
        self.widths |= {"interval": 2 * rank + 1} if manifest.intervals else {}
        self.units = manifest.units
        self.widths |= {"box": 19} if faces else {}
        if summary:
            self.widths = {
                "track": 5,
                "track_rank": max(10, rank),
                "frames": 6,
                "start": 8,
                "end": 8,
            }

    def __call__(self, row: Row) -> str:
        shown = dict(row)
        if self.units and isinstance(row.get("value"), float):
            shown |= {"rank": str(row["rank"]), "value": f"{row['value']:.5g}"}
        if self.units and "track_rank" in row:
            shown["track_rank"] = str(row["track_rank"])
        for key, mark in (("interval", "-"), ("box", ",")):
            if not isinstance(row.get(key, ""), str):
                shown[key] = mark.join(map(str, row[key]))
        line = "".join(f"{cell(shown.get(key, '-')):>{w}}  " for key, w in self.widths.items())
        line += printable(row["source"]) + (f", frame {row['frame']}" if "frame" in row else "")
        if "frame" in row and "track" in row:
            line += f", track {row['track']} ({row['track_rank']} so far)"
        if problem := row.get("error", "no face found" * (row.get("faces") == 0)):
            line += f": {printable(problem)}"
        if row.get("unfamiliar"):
            line += ": unfamiliar"
        if nearest := row.get("nearest"):
            named = (f"{each['file'] or 'unnamed'} ({each['rank']})" for each in nearest)
            line += f"\nnearest references: {printable(', '.join(named))}"
        if steps := row.get("trace"):
            line += "\n" + table(list(steps[0]), [list(step.values()) for step in steps])
        return line + "\n"


def text_writer(
    file: TextIO,
    kind: str,
    manifest: Manifest,
    faces: bool,
    begun: Sequence[str] = (),
    summary: bool = False,
) -> Write:
    """`begun` has the columns of the header, if the file already has one."""
    line: Callable[[Row], str] = _json_line
    columns: Sequence[str] = begun or (TRACK_COLUMNS if summary else CSV_COLUMNS)
    if kind == "csv":
        line = partial(_csv_line, columns)
    if kind == "table":
        line = shown = _Table(manifest, faces, summary)
        columns = ("source", *shown.widths)
    if not begun and kind != "jsonl":
        file.write(line({name: name for name in columns}))

    def write(rows: Sequence[Row]) -> None:
        file.write("".join(map(line, rows)))
        file.flush()

    return write


def _json_line(row: Row) -> str:
    return json.dumps(row) + "\n"


def arrow_table(rows: Sequence[Row], manifest: Manifest, summary: bool = False) -> Any:
    """Every column is there, and is null where it does not apply."""
    pa = require("pyarrow", "ray")
    text, whole, real = pa.string(), pa.int32(), pa.float64()
    rank = pa.array(manifest.units.values).type if manifest.units else whole
    step = {"regressor": text, "step": whole, **dict.fromkeys(("start", "lower", "upper"), rank)}
    step |= {"rho": real, "estimate": real, "rank": rank, "lower_file": text, "upper_file": text}
    columns = {"source": text, **dict.fromkeys(("frame", "faces", "face"), whole), "rank": rank}
    columns |= {"value": real, "initial_rank": rank, "global_rank": rank}
    columns |= {"converged": pa.bool_(), "label": text, "error": text}
    columns |= {"interval": pa.list_(rank), **dict.fromkeys(("box", "neighbours"), pa.list_(whole))}
    columns |= {"trace": pa.list_(pa.struct(step)), "familiarity": real, "unfamiliar": pa.bool_()}
    columns |= {"walk_rank": rank, "walk_value": real}
    columns["nearest"] = pa.list_(pa.struct({"file": text, "rank": rank}))
    columns |= {"score": real, "time": real, "track": whole, "track_rank": rank}
    if summary:
        columns |= {"frames": whole, "start": real, "end": real}
        columns = {name: columns[name] for name in TRACK_COLUMNS}
    stored = [row | {"source": stored_source(row["source"], "parquet")} for row in rows]
    return pa.Table.from_pylist(stored, pa.schema(columns))


@contextmanager
def parquet_writer(path: Path, manifest: Manifest, summary: bool = False) -> Iterator[Write]:
    parquet, waiting = require("pyarrow.parquet", "ray"), list[Row]()
    schema = arrow_table([], manifest, summary).schema
    with atomic_file(path) as scratch, parquet.ParquetWriter(scratch, schema) as to:

        def write(rows: Sequence[Row]) -> None:
            waiting.extend(rows)
            if len(waiting) >= _ROWS_IN_GROUP:
                to.write_table(arrow_table(waiting, manifest, summary))
                waiting.clear()

        yield write
        to.write_table(arrow_table(waiting, manifest, summary))
