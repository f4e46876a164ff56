"""Rows as JSON lines, as CSV, as a table for the terminal, or as Parquet."""

import csv
import io
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import is_dataclass
from functools import partial, reduce
from operator import or_
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, TextIO, get_args, get_origin, get_type_hints

from mwr.batch.chances import ChanceColumns
from mwr.batch.rows import ROW_TYPES, Row
from mwr.bundle.manifest import Manifest
from mwr.errors import require
from mwr.files import atomic_file
from mwr.method.units import Rank
from mwr.runtime.results.chances import NO_EXTRAS, Extras
from mwr.runtime.results.prediction import FIELDS
from mwr.text import FORMULA_STARTS, cell, printable, table

_SPREAD = {name: each.metadata["csv"] for name, each in FIELDS.items() if each.metadata}
CSV_COLUMNS = [part for name in ROW_TYPES if name != "error" for part in _SPREAD.get(name, [name])]
# Programs may count on a column's place, so newer fields come after this one.
CSV_COLUMNS.insert(CSV_COLUMNS.index("converged") + 1, "error")
_TRACK_TYPES = {name: ROW_TYPES[name] for name in ("source", "track", "track_rank")}
_TRACK_TYPES |= {"frames": int, "start": float, "end": float, "error": str, "unfamiliar": bool}
"""The fields that `--summary` always has."""
_NEWER = {"doubt": str}
"""Columns that come after those of the chances."""
_ROWS_IN_GROUP = 50_000

Write = Callable[[Sequence[Row]], None]


def _flat(row: Row) -> Row:
    return row | {
        name: value
        for key, names in _SPREAD.items()
        if names
        for name, value in zip(names, row.get(key, ()), strict=False)
    }


def stored_source(source: str, kind: str) -> str:
    """A name as the format holds it. In CSV it is no formula, and is still the file's path."""
    if kind == "jsonl":
        return source
    source = source.encode(errors="backslashreplace").decode()
    return f"./{source}" if kind == "csv" and source.startswith(FORMULA_STARTS) else source


def _csv_line(columns: Sequence[str], chances: ChanceColumns, row: Row) -> str:
    cells = _flat(row) | chances.cells(row) | {"source": stored_source(row["source"], "csv")}
    for key in cells.keys() & {"label", "error"}:
        cells[key] = "'" * cells[key].startswith(FORMULA_STARTS) + printable(cells[key])
    line = io.StringIO()
    csv.writer(line).writerow(cells.get(column, "") for column in columns)
    return line.getvalue()


class _Table:
    """Its columns have fixed widths and the name comes last, so rows can appear one by one."""

    def __init__(
        self, manifest: Manifest, chances: ChanceColumns, faces: bool, summary: bool
    ) -> None:
        label = max(map(len, ("label", *manifest.classes)))
        rank = max(4, *(len(str(value)) for value in (0, *manifest.units.values)))
        self.widths = {"rank": rank + 1, "value": rank + 4}
        self.widths |= {"label": label} if manifest.classes else {}
        self.widths |= {"interval": 2 * rank + 1} if manifest.coverage else {}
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
        self.chances = chances
        self.widths |= {name: len(name) for name in chances.short}
        if "most_likely" in self.widths:
            self.widths["most_likely"] = max(len("most_likely"), label, rank)

    def __call__(self, row: Row) -> str:
        shown = row | {
            name: f"{each:.3f}"
            for name, each in self.chances.cells(row).items()
            if each is not None
        }
        if not isinstance(row.get("most_likely", ""), str):
            shown["most_likely"] = self.chances.name_of(row["most_likely"])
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
            line += f": unfamiliar ({row['doubt']})"
        if any(probabilities := row.get("probabilities", ())):
            line += f"\nprobabilities: {printable(self.chances.likely_ranks(probabilities))}"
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
    extras: Extras = NO_EXTRAS,
) -> Write:
    """`begun` has the columns of the header, if the file already has one."""
    line: Callable[[Row], str] = _json_line
    chances = ChanceColumns(manifest, extras, tracks=faces and not summary)
    columns = begun or [*(_TRACK_TYPES if summary else CSV_COLUMNS), *chances.names, *_NEWER]
    if kind == "csv":
        line = partial(_csv_line, columns, chances)
    if kind == "table":
        line = shown = _Table(manifest, chances, faces, summary)
        columns = ("source", *shown.widths)
    if not begun and kind != "jsonl":
        file.write(line({name: name for name in columns}))

    def write(rows: Sequence[Row]) -> None:
        file.write("".join(map(line, rows)))
        file.flush()

    return write


def _json_line(row: Row) -> str:
    return json.dumps(row) + "\n"


def arrow_table(
    rows: Sequence[Row], manifest: Manifest, summary: bool = False, extras: Extras = NO_EXTRAS
) -> Any:
    """A column is null where it does not apply. Chances are there only if they were asked for."""
    pa = require("pyarrow", "parquet")
    rank = pa.array(manifest.units.values).type if manifest.units else pa.int32()
    plain = {Rank: rank, str: pa.string(), int: pa.int32(), float: pa.float64(), bool: pa.bool_()}

    def type_of(hint: Any) -> Any:
        if isinstance(hint, UnionType):
            hint = reduce(or_, set(get_args(hint)) - {NoneType})
        if get_origin(hint) is dict:
            return pa.struct(dict.fromkeys(extras.at_least, pa.float64()))
        if is_dataclass(hint):
            return pa.struct({name: type_of(each) for name, each in get_type_hints(hint).items()})
        return plain[hint] if hint in plain else pa.list_(type_of(get_args(hint)[0]))

    asked = {"at_least": bool(extras.at_least)}
    asked |= dict.fromkeys(("probabilities", "most_likely"), extras.probabilities)
    hints = (
        _TRACK_TYPES | {name: ROW_TYPES[name] for name in asked} | _NEWER if summary else ROW_TYPES
    )
    columns = {k: type_of(v) for k, v in hints.items() if asked.get(k.removeprefix("track_"), True)}
    stored = [row | {"source": stored_source(row["source"], "parquet")} for row in rows]
    return pa.Table.from_pylist(stored, pa.schema(columns))


@contextmanager
def parquet_writer(
    path: Path, manifest: Manifest, summary: bool, extras: Extras
) -> Iterator[Write]:
    parquet, waiting = require("pyarrow.parquet", "parquet"), list[Row]()
    table_of = partial(arrow_table, manifest=manifest, summary=summary, extras=extras)
    # A row's probabilities take much more memory than the rest of it.
    most = _ROWS_IN_GROUP // (1 + extras.probabilities * len(manifest.scale_ranks) // 20)
    with atomic_file(path) as scratch, parquet.ParquetWriter(scratch, table_of([]).schema) as to:

        def write(rows: Sequence[Row]) -> None:
            waiting.extend(rows)
            if len(waiting) >= most:
                to.write_table(table_of(waiting))
                waiting.clear()

        yield write
        to.write_table(table_of(waiting))
