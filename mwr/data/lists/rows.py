"""The rows of a label list as text: from its tables, or from a folder for each rank."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from mwr.data.images.folders import SUFFIXES, images_under
from mwr.data.lists.tables import Table, column_key, read_tables
from mwr.errors import InputError

log = logging.getLogger(__name__)

_FILE_COLUMNS = ("filename", "file", "filepath", "path", "image", "imagepath", "imagename", "img")
RANK_COLUMNS = ("age", "rank", "label", "grade", "class")
# pandas writes its index with no header, and calls it the second name when it reads it back.
_UNNAMED = ("", "unnamed:0")


class Row(NamedTuple):
    number: int
    name: str
    rank: str
    fields: dict[str, str]
    sheet: str = ""
    """Where a list has several."""


def file_rows(source: Path, file_column: str | None, rank_column: str | None) -> Iterator[Row]:
    files = [column_key(file_column)] if file_column else _FILE_COLUMNS
    ranks = [column_key(rank_column)] if rank_column else RANK_COLUMNS

    def fit(cells: list[str]) -> int:
        keys = {column_key(cell) for cell in cells}
        return sum(not keys.isdisjoint(wanted) for wanted in (files, ranks))

    def names(table: Table) -> set[str]:
        return {column_key(cell) for cell in table.header} & {*files, *ranks}

    first, *others = read_tables(source, fit)
    tables = [first, *(each for each in others if names(each) == names(first))]
    if others and names(first):
        read = ", ".join(each.sheet for each in tables)
        log.info("Reading %s of %s. To choose, add --where sheet=NAME", read, source)
    for table in tables:
        yield from _table_rows(source, table, files, ranks, len(tables) > 1)


def _table_rows(
    source: Path, table: Table, files: Sequence[str], ranks: Sequence[str], several: bool
) -> Iterator[Row]:
    keys, top = [column_key(cell) for cell in table.header], list(islice(table.rows, 1))
    if set(keys).isdisjoint(files) and files == _FILE_COLUMNS and top:
        cells = enumerate(zip(keys, top[0][1], strict=False), 1)
        files = [str(n) for n, (k, c) in cells if k in _UNNAMED and _is_name(c)][:1] or files
    file_at = _find_column(source, table.header, files, "file")
    rank_at = _find_column(source, table.header, ranks, "rank")
    sheet = {"sheet": table.sheet} if table.sheet else {}
    for number, row in chain(top, table.rows):
        if any(_holds_rows(cell, file_at, source.parent) for cell in row):
            raise InputError(
                f"{source}, row {number}: a quote is opened and takes in the rows below it; "
                "close it, or remove it"
            )
        if any(row[len(keys) :]):
            raise InputError(
                f"{source}, row {number}: {len(row)} values under {len(keys)} columns; "
                "quote any value that holds the delimiter"
            )
        row += [""] * (len(keys) - len(row))
        fields = sheet | dict(zip(keys, row, strict=False))
        yield Row(number, row[file_at], row[rank_at], fields, table.sheet * several)


def _is_name(text: str) -> bool:
    return text.lower().endswith(SUFFIXES)


def _holds_rows(cell: str, file_at: int, folder: Path) -> bool:
    """A note can have several lines, but none that has an image where a row has it."""
    for line in cell.splitlines()[1:]:
        for parts in (re.split(r"[,;\t|]", line), line.split()):
            name = parts[file_at].strip(' "') if len(parts) > max(1, file_at) else ""
            if _is_name(name) or os.path.isfile(folder / name):
                return True
    return False


def _find_column(source: Path, header: list[str], wanted: Sequence[str], what: str) -> int:
    """By its name, or else by its number."""
    found = [index for index, cell in enumerate(header) if column_key(cell) in wanted]
    found = found or [index for index in range(len(header)) if str(index + 1) in wanted]
    if len(found) > 1:
        names = " and ".join(f"'{header[index]}'" for index in found)
        raise InputError(
            f"{source}: the {what} column is ambiguous, the header has {names}. "
            f"Choose with --{what}-column, or rename one"
        )
    if not found:
        raise InputError(
            f"{source} has no {what} column ({', '.join(wanted)}) in its header "
            f"{', '.join(header)[:200]!r}. Give its name or its number with --{what}-column"
        )
    return found[0]


def folder_rows(source: Path, named_classes: bool) -> Iterator[Row]:
    number = 0
    for folder in sorted(source.iterdir()):
        if not folder.is_dir() or folder.name.startswith((".", "__")):
            continue
        rank = folder.name
        if not named_classes and (one := re.fullmatch(r"(?:\D*[^\d-]-?)?(\d+)\D*", rank)):
            rank = one[1]  # 1930s, grade_3
        for path in images_under(folder):
            number += 1
            yield Row(number, path.relative_to(source).as_posix(), rank, {"folder": folder.name})
    if not number:
        raise InputError(f"{source} needs a subfolder of images for each rank, and has none")
