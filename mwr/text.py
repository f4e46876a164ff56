"""Users' text, made harmless for the place where it is shown."""

from collections.abc import Sequence
from typing import Any

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def printable(text: str) -> str:
    """Control characters as escapes, so that a file name cannot steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def cell(value: object) -> str:
    if value is None:
        return ""
    return f"{value:.2f}" if isinstance(value, float) else printable(str(value))


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Aligned columns: the first to the left, the others to the right."""
    from tabulate import tabulate

    cells, sides = [[*map(cell, row)] for row in rows], ["left", *["right"] * (len(header) - 1)]
    return tabulate(cells, [*map(cell, header)], "plain", disable_numparse=True, colalign=sides)


def table_of(rows: list[dict[str, Any]], **columns: str) -> str:
    """`columns` has the heading for each key. A column that no row fills is left out."""
    kept = {k: name for k, name in columns.items() if any(row.get(k) is not None for row in rows)}
    return table(list(kept.values()), [[row.get(key) for key in kept] for row in rows])
