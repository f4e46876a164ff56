"""Label lists: which image has which rank."""

import csv
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath, PureWindowsPath

import numpy as np
from PIL import Image

from mwr.data.images import Pixels, images_under
from mwr.data.numbers import decimal_mark, number_text, parse_number
from mwr.data.preprocessing import Preprocessing
from mwr.data.sheets import column_key, read_table
from mwr.errors import ImageError, InputError
from mwr.files import PathLike
from mwr.method.units import Rank, Units
from mwr.options import Options, option
from mwr.progress import progress

_FILE_COLUMNS = ("filename", "file", "filepath", "path", "image", "imagepath", "imagename", "img")
_RANK_COLUMNS = ("age", "rank", "label", "grade", "class")
_PROBLEMS_SHOWN = 5


@dataclass(frozen=True)
class ListOptions(Options):
    """How to read a label list."""

    images: PathLike | None = option(
        None, "The folder that the list's names start from. Default: the list's own.", "DIR"
    )
    file_column: str | None = option(None, "The column of file names, if not a usual one.", "NAME")
    rank_column: str | None = option(None, "The column of ranks, likewise.", "NAME")
    where: tuple[str, ...] = option((), "Keep these rows; != drops them.", "COLUMN=A,B", each=str)
    classes: tuple[str, ...] = option(
        (), "In training: class names, from least to greatest.", "A,B,C", each=str, commas=True
    )


@dataclass(frozen=True)
class Sample:
    path: Path
    rank: int
    """The nearest whole number, or after `on_grid` the nearest place."""
    row: int
    name: str
    """The file as the list gives it, without any absolute part."""
    fields: Mapping[str, str] = field(default_factory=dict, compare=False)
    exact: Rank | None = None
    source: int = 0
    """Which of several lists it comes from, counted from 0."""

    @property
    def label(self) -> Rank:
        """As the list gives it."""
        return self.rank if self.exact is None else self.exact

    def load(self, preprocessing: Preprocessing) -> Image.Image:
        try:
            return preprocessing.read(self.path)
        except ImageError as error:
            raise self.error(error) from error

    def error(self, cause: ImageError) -> ImageError:
        return ImageError(f"row {self.row}, {self.path}: {cause}")

    def column(self, name: str) -> str:
        return _cell(self.fields, name)


def read_list(source: PathLike, options: ListOptions | None = None) -> list[Sample]:
    """The samples of a list file, or of a folder with a subfolder for each rank."""
    source, options = Path(source), options or ListOptions()
    if not source.exists():
        raise InputError(f"the list {source} does not exist")
    if len({name.casefold() for name in options.classes}) < len(options.classes):
        raise InputError(f"a class is named twice in {', '.join(options.classes)}")
    if source.is_dir():
        root, rows = source, _folder_rows(source, options)
    else:
        root, rows = Path(options.images or source.parent), _file_rows(source, options)
    samples, problems, listed = [], [], list(rows)
    mark = decimal_mark([rank for _, _, rank, _ in listed])
    for number, name, rank, fields in listed:
        if not all(_meets(fields, condition) for condition in options.where):
            continue
        try:
            value = _parse_rank(rank, options.classes, mark)
            path, relative = _locate(name, fields.get("database", ""), root)
            exact = None if isinstance(value, int) else value
            samples.append(Sample(path, math.floor(value + 0.5), number, relative, fields, exact))
        except InputError as error:
            problems.append(f"row {number}: {error}")
    if problems:
        more = len(problems) - _PROBLEMS_SHOWN
        lines = problems[:_PROBLEMS_SHOWN] + ([f"and {more} more rows"] if more > 0 else [])
        raise InputError("\n  ".join([f"{source} cannot be used:", *lines]))
    if not samples:
        wanted = f" with {' and '.join(options.where)}" if options.where else ""
        raise InputError(f"{source} lists no images{wanted}")
    return samples


def read_lists(sources: Sequence[PathLike], options: ListOptions) -> list[Sample]:
    lists = [read_list(source, options) for source in sources]
    return [replace(sample, source=index) for index, each in enumerate(lists) for sample in each]


def write_list(path: Path, samples: Sequence[Sample]) -> None:
    """Samples of several lists get a third column, `list`."""
    width = 2 + any(sample.source for sample in samples)
    rows = [(each.path.as_posix(), number_text(each.label), each.source) for each in samples]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(row[:width] for row in [("filename", "rank", "list"), *rows])


def prepared(samples: Sequence[Sample], preprocessing: Preprocessing) -> Pixels:
    return np.stack([preprocessing(sample.load(preprocessing)) for sample in samples])


def check_images(samples: Sequence[Sample], preprocessing: Preprocessing) -> list[int]:
    """Decode every image now, so that none stops the work later. Returns their shorter sides."""
    return [min(each.load(preprocessing).size) for each in progress(samples, "checking images")]


def on_grid(samples: Sequence[Sample], units: Units) -> list[Sample]:
    if not units:
        return list(samples)
    return [replace(each, rank=units.nearest(each.label), exact=each.label) for each in samples]


_Row = tuple[int, str, str, dict[str, str]]


def _file_rows(source: Path, options: ListOptions) -> Iterator[_Row]:
    files = [column_key(options.file_column)] if options.file_column else _FILE_COLUMNS
    ranks = [column_key(options.rank_column)] if options.rank_column else _RANK_COLUMNS

    def fit(cells: list[str]) -> int:
        keys = {column_key(cell) for cell in cells}
        return sum(not keys.isdisjoint(wanted) for wanted in (files, ranks))

    header, rows = read_table(source, fit)
    file_at = _find_column(source, header, files, "file")
    rank_at = _find_column(source, header, ranks, "rank")
    keys = [column_key(cell) for cell in header]
    for number, cells in rows:
        if any(cells[len(keys) :]):
            raise InputError(
                f"{source}, row {number}: {len(cells)} values under {len(keys)} columns; "
                "quote any value that holds the delimiter"
            )
        cells += [""] * (len(keys) - len(cells))
        yield number, cells[file_at], cells[rank_at], dict(zip(keys, cells, strict=False))


def _find_column(source: Path, header: list[str], wanted: Sequence[str], what: str) -> int:
    found = [index for index, cell in enumerate(header) if column_key(cell) in wanted]
    if len(found) > 1:
        names = " and ".join(f"'{header[index]}'" for index in found)
        raise InputError(
            f"{source}: the {what} column is ambiguous, the header has {names}. "
            f"Choose with --{what}-column, or rename one"
        )
    if not found:
        raise InputError(
            f"{source} has no {what} column ({', '.join(wanted)}) in its header "
            f"{', '.join(header)[:200]!r}. Name it with --{what}-column"
        )
    return found[0]


def _folder_rows(source: Path, options: ListOptions) -> Iterator[_Row]:
    number = 0
    for folder in sorted(source.iterdir()):
        if not folder.is_dir() or folder.name.startswith((".", "__")):
            continue
        rank = folder.name
        if not options.classes and (one := re.fullmatch(r"(?:\D*[^\d-]-?)?(\d+)\D*", rank)):
            rank = one[1]  # 1930s, grade_3
        for path in images_under(folder):
            number += 1
            yield number, path.relative_to(source).as_posix(), rank, {"folder": folder.name}
    if not number:
        raise InputError(f"{source} needs a subfolder of images for each rank, and has none")


def _cell(fields: Mapping[str, str], column: str) -> str:
    if column_key(column) not in fields:
        raise InputError(
            f"the list has no column '{column}', only {', '.join(filter(None, fields))}"
        )
    return fields[column_key(column)]


def _meets(fields: Mapping[str, str], condition: str) -> bool:
    parts = re.fullmatch(r"(.+?)(!?=)(.*)", condition)
    if not parts:
        raise InputError(f"'{condition}' is not a condition like fold=1,2 or database!=test")

    def plain(text: str) -> object:
        with suppress(InputError):  # A long serial number is text.
            if (number := parse_number(text.strip(), ".")) is not None:
                return number
        return text.strip().casefold()

    found = plain(_cell(fields, parts[1])) in map(plain, parts[3].split(","))
    return found == (parts[2] == "=")


def _parse_rank(text: str, classes: Sequence[str], mark: str | None) -> Rank:
    if not text:
        raise InputError("the rank is blank")
    names = [name.casefold() for name in classes]
    if text.casefold() in names:
        return names.index(text.casefold())
    number = parse_number(text, mark)
    if classes and number not in range(len(classes)):
        raise InputError(f"'{text[:40]}' is not one of the classes {', '.join(classes)}")
    if number is None:
        raise InputError(
            f"the rank '{text[:40]}' is not a number; "
            "if the ranks are names, give their order with --classes"
        )
    return number


def _locate(name: str, database: str, root: Path) -> tuple[Path, str]:
    if not name:
        raise InputError("the file name is blank")
    given = PurePosixPath(name.replace("\\", "/"))
    if given.is_absolute() or PureWindowsPath(name).drive:
        # The list may come from another machine: look for the longest tail of the path.
        places = [
            Path(given),
            *(root.joinpath(*given.parts[k:]) for k in range(1, len(given.parts))),
        ]
        relative = given.name
    else:
        places, relative = [root / database / given, root / given, root / name], str(given)
    for place in places:
        if os.path.isfile(place):
            return place, relative.encode(errors="backslashreplace").decode()
    raise InputError(f"the image '{name[:200]}' is not under {root}; set the folder with --images")
