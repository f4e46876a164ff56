"""Label lists: which image has which rank."""

import csv
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from PIL import Image

from mwr.data.images.loading import Pixels
from mwr.data.images.preprocessing import Preprocessing
from mwr.data.lists.numbers import decimal_mark, number_text, parse_number
from mwr.data.lists.paths import Locator, composed
from mwr.data.lists.rows import RANK_COLUMNS, file_rows, folder_rows
from mwr.data.lists.tables import column_key
from mwr.errors import ImageError, InputError
from mwr.files import PathLike, digest
from mwr.method.units import Rank, Units
from mwr.options import Options, option
from mwr.progress import progress

_PROBLEMS_SHOWN = 5


@dataclass(frozen=True)
class ListOptions(Options):
    """How to read a label list."""

    images: PathLike | None = option(
        None, "The folder that the list's names start from. Default: the list's own.", "DIR"
    )
    file_column: str | None = option(
        None, "The column of file names, if not a usual one: its name, or its number.", "NAME"
    )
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
    original: tuple[str, str] | None = None
    """For an aligned face: the `origin` of its photo."""

    @property
    def origin(self) -> tuple[str, str]:
        """The name and the digest of the user's own file."""
        return self.original or (self.name, digest(self.path))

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
        locator, rows = Locator(source), list(folder_rows(source, bool(options.classes)))
    else:
        locator = Locator(Path(options.images or source.parent))
        rows = list(file_rows(source, options.file_column, options.rank_column))
    samples, faults, mark = [], [], decimal_mark([row.rank for row in rows])
    for at, (number, name, rank, fields, _) in enumerate(rows):
        if not all(_meets(fields, condition) for condition in options.where):
            continue
        try:
            value = _parse_rank(rank, options.classes, mark)
            path, relative = locator.find(at, name, fields.get("database", ""))
            exact = None if isinstance(value, int) else value
            samples.append(Sample(path, math.floor(value + 0.5), number, relative, fields, exact))
        except InputError as error:
            faults.append((at, str(error)))
    problems = [
        f"{rows[at].sheet} row {rows[at].number}: {fault}".lstrip()
        for at, fault in sorted([*faults, *locator.doubts()])
    ]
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


def label_name(sample: Sample, options: ListOptions) -> str:
    """What the list calls its ranks, if that says what they are."""
    name = options.rank_column or next((key for key in RANK_COLUMNS if key in sample.fields), "")
    return "" if name.isdecimal() or name.casefold() in ("rank", "label", "class") else name


def write_list(path: Path, samples: Sequence[Sample]) -> None:
    """A further column says which list each comes from, or which photo, only where that applies."""
    columns: dict[str, list[object]] = {
        "filename": [each.path.as_posix() for each in samples],
        "rank": [number_text(each.label) for each in samples],
    }
    if any(each.source for each in samples):
        columns["list"] = [each.source for each in samples]
    if any(each.original for each in samples):
        columns["original"] = [" ".join(each.origin[::-1]) for each in samples]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])


def read_written(path: Path) -> list[Sample]:
    """What `write_list` was given."""
    samples = []
    for each in read_list(path):
        code, _, name = each.fields.get("original", "").partition(" ")
        original = (name, code) if code else None
        samples.append(replace(each, source=int(each.fields.get("list", 0)), original=original))
    return samples


def prepared(samples: Sequence[Sample], preprocessing: Preprocessing) -> Pixels:
    return np.stack([preprocessing(sample.load(preprocessing)) for sample in samples])


def check_images(samples: Sequence[Sample], preprocessing: Preprocessing) -> list[int]:
    """Decode every image now, so that none stops the work later. Returns their shorter sides."""
    return [min(each.load(preprocessing).size) for each in progress(samples, "checking images")]


def on_grid(samples: Sequence[Sample], units: Units) -> list[Sample]:
    if not units:
        return list(samples)
    return [replace(each, rank=units.nearest(each.label), exact=each.label) for each in samples]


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
        return composed(text.strip()).casefold()

    found = plain(_cell(fields, parts[1])) in map(plain, parts[3].split(","))
    return found == (parts[2] == "=")


def _parse_rank(text: str, classes: Sequence[str], mark: str | None) -> Rank:
    if not text:
        raise InputError("the rank is blank")
    *names, name = (composed(each).casefold() for each in (*classes, text))
    if name in names:
        return names.index(name)
    number = parse_number(text, mark)
    if classes and number not in range(len(classes)):
        raise InputError(f"'{text[:40]}' is not one of the classes {', '.join(classes)}")
    if number is None:
        raise InputError(
            f"the rank '{text[:40]}' is not a number; "
            "if the ranks are names, give their order with --classes"
        )
    return number
