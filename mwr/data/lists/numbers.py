"""Numbers as a label list holds them: with a point or a comma, and with marks for thousands."""

import re
from collections.abc import Sequence
from decimal import Decimal

from mwr.errors import InputError
from mwr.method.units import Rank

_OTHER = {".": ",", ",": "."}
# A thousand in one country, and one in another.
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GREATEST = 10**15


def _own_mark(text: str) -> str | None:
    """The decimal mark that a number shows by itself."""
    marks: list[str] = re.findall(r"[.,]", text)
    if not marks or _AMBIGUOUS.fullmatch(text):
        return None
    return _OTHER[marks[-1]] if marks.count(marks[-1]) > 1 else marks[-1]


def decimal_mark(column: Sequence[str]) -> str | None:
    """The one that a column's numbers agree on, if they show any."""
    marks = set(map(_own_mark, column)) - {None}
    # A program that prints three decimals gives every number a point.
    if not marks and all("." in t for t in column) and not all(t.endswith("000") for t in column):
        return "."
    return marks.pop() if len(marks) == 1 else None


def parse_number(text: str, mark: str | None) -> Rank | None:
    """None if it is no number. `mark` is the decimal mark of its column."""
    text = text.replace("\N{MINUS SIGN}", "-")
    mark = _own_mark(text) or mark
    if not mark and _AMBIGUOUS.fullmatch(text):
        raise InputError(
            f"the mark in the rank '{text}' could be for decimals or for thousands: "
            "leave it out of thousands, or write a fourth decimal"
        )
    point, comma = (re.escape(each) for each in (mark or ".", _OTHER[mark or "."]))
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{comma}\d{{3}})+)"
    pattern = rf"[+-]?(?:{whole}(?:{point}\d*)?|{point}\d+)(?:[eE][+-]?\d{{1,2}})?"
    if len(text) > 40 or not re.fullmatch(pattern, text):
        return None
    number = Decimal(re.sub(comma, "", text).replace(",", "."))
    if abs(number) >= _GREATEST:
        raise InputError(f"the rank '{text}' is past the limit of 1e15: use a coarser unit")
    return int(number) if number % 1 == 0 else float(number)


def number_text(number: Rank) -> str:
    """A form that `parse_number` reads in any column."""
    return f"{number}0" if _AMBIGUOUS.fullmatch(str(number)) else str(number)
