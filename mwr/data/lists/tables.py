"""The table inside a delimited text file or a file of records, or the tables of a workbook."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from mwr.data.lists.paths import composed
from mwr.data.lists.records import is_json_lines, json_rows, parquet_rows
from mwr.errors import InputError, first_line

MAX_LIST_BYTES = 256 << 20
_ROWS_ABOVE_HEADER = 100

Rows = Iterator[tuple[int, list[str]]]


class Table(NamedTuple):
    sheet: str
    """Empty for a text file."""
    header: list[str]
    rows: Rows
    """Those that are not empty, each with its number."""


def column_key(name: str) -> str:
    """A column's name without its case, spacing and separators."""
    return re.sub(r"[\s_-]+", "", composed(name)).casefold()


def read_tables(path: Path, fit: Callable[[list[str]], int]) -> list[Table]:
    """A header is the first of the rows that `fit` scores highest, with any delimiter.

    Each sheet that has as good a header as any other gives a table.
    """
    if path.stat().st_size > MAX_LIST_BYTES:
        raise InputError(f"{path} is past the limit of {MAX_LIST_BYTES >> 20} MB for a list")
    best: dict[str, tuple[int, Table]] = {}
    for sheet, reading in _readings(path):
        for number, cells in _top(reading):
            if any(cells) and (score := fit(cells)) > best.get(sheet, (-1,))[0]:
                best[sheet] = score, Table(sheet, cells, _below(reading, number, path))
    if not best:
        raise InputError(f"{path} is empty")
    highest = max(score for score, _ in best.values())
    return [table for score, table in best.values() if score == highest]


def _top(reading: Callable[[], Rows]) -> Rows:
    try:
        yield from islice(reading(), _ROWS_ABOVE_HEADER)
    except csv.Error:
        return  # Not this delimiter. If it is, _below reports the row.


def _below(reading: Callable[[], Rows], header: int, path: Path) -> Rows:
    number = header
    try:
        for number, cells in reading():
            if number > header and any(cells):
                yield number, cells
    except csv.Error as error:
        raise InputError(f"{path}, row {number + 1}: {error}; look for a stray quote") from error


def _readings(path: Path) -> list[tuple[str, Callable[[], Rows]]]:
    data = path.read_bytes()
    if data.startswith(b"PK\x03\x04"):
        return [(name, _sheet_reading(rows)) for name, rows in _sheets(data, path).items()]
    if data.startswith(b"PAR1"):
        return [("", parquet_rows(data, path).__iter__)]
    from charset_normalizer import from_bytes

    text = from_bytes(data, threshold=1.0, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if text is None or "\0" in str(text):
        raise InputError(f"{path} is not a label list: save it as UTF-8 CSV or as .xlsx")
    if is_json_lines(str(text)):
        return [("", json_rows(str(text), path).__iter__)]
    return [("", _text_reading(str(text), delimiter)) for delimiter in ",;\t| "]


def _text_reading(text: str, delimiter: str) -> Callable[[], Rows]:
    def rows() -> Rows:
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=False
        )
        first = 1
        for cells in reader:
            yield first, [cell.strip() for cell in cells]
            first = reader.line_num + 1

    return rows


def _sheet_reading(rows: list[tuple[object, ...]]) -> Callable[[], Rows]:
    return lambda: enumerate((["" if c is None else str(c).strip() for c in r] for r in rows), 1)


def _sheets(data: bytes, path: Path) -> dict[str, list[tuple[object, ...]]]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some writers record a wrong extent, which would drop rows.
        return {sheet.title: list(sheet.values) for sheet in book.worksheets}
    except Exception as error:
        raise InputError(f"{path} is not a readable .xlsx file: {first_line(error)}") from error
