"""The table inside a delimited text file or a workbook."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from mwr.errors import InputError, first_line

MAX_LIST_BYTES = 256 << 20
_ROWS_ABOVE_HEADER = 100

Rows = Iterator[tuple[int, list[str]]]


def column_key(name: str) -> str:
    """A column's name without its case, spacing and separators."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def read_table(path: Path, fit: Callable[[list[str]], int]) -> tuple[list[str], Rows]:
    """The header, and the numbered rows below it that are not empty.

    The header is the first of the rows that `fit` scores highest, on any sheet or delimiter.
    """
    if path.stat().st_size > MAX_LIST_BYTES:
        raise InputError(f"{path} is past the limit of {MAX_LIST_BYTES >> 20} MB for a list")
    best: tuple[int, list[str], Rows] = (-1, [], iter(()))
    for reading in _readings(path):
        for number, cells in _top(reading):
            if any(cells) and (score := fit(cells)) > best[0]:
                best = (score, cells, _below(reading, number, path))
    if not best[1]:
        raise InputError(f"{path} is empty")
    return best[1:]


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


def _readings(path: Path) -> list[Callable[[], Rows]]:
    data = path.read_bytes()
    if data.startswith(b"PK\x03\x04"):
        return [_sheet_reading(rows) for rows in _sheets(data, path)]
    from charset_normalizer import from_bytes

    text = from_bytes(data, threshold=1.0, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if text is None or "\0" in str(text):
        raise InputError(f"{path} is not a label list: save it as UTF-8 CSV or as .xlsx")
    return [_text_reading(str(text), delimiter) for delimiter in ",;\t| "]


def _text_reading(text: str, delimiter: str) -> Callable[[], Rows]:
    def rows() -> Rows:
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=False
        )
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]

    return rows


def _sheet_reading(rows: list[tuple[object, ...]]) -> Callable[[], Rows]:
    return lambda: enumerate((["" if c is None else str(c).strip() for c in r] for r in rows), 1)


def _sheets(data: bytes, path: Path) -> list[list[tuple[object, ...]]]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some writers record a wrong extent, which would drop rows.
        return [list(sheet.values) for sheet in book.worksheets]
    except Exception as error:
        raise InputError(f"{path} is not a readable .xlsx file: {first_line(error)}") from error
