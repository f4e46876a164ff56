"""Groups: the overlapping rank ranges of the local regressors."""

import math
import re

from mwr.errors import InputError
from mwr.method.windows import Span

# The inner edges of the authors' groups. The outer two are the ends of the list's own range.
PRESETS = {
    "utk": (28, (24, 33), (29, 40), (34, 49), 41),
    "morph": (27, (22, 35), (28, 46), (36, 59), 47),
    "clap2015": (18, (10, 29), (19, 44), (30, 62), 45),
    "cacd": (23, (19, 29), (24, 38), (30, 48), 39),
}

# With five groups this ratio gives the last one half of the range, as in the paper's Figure 5.
_GROWTH = math.sqrt((1 + math.sqrt(5)) / 2)


def _overlapping(lowest: int, highest: int, count: int, growth: float) -> list[Span]:
    """Cut the range into count + 1 pieces. Each group is two neighbouring ones."""
    size = highest - lowest + 1
    if not 1 <= count < size:
        raise InputError(f"ranks {lowest} to {highest} make 1 to {size - 1} groups, not {count}")
    pieces = [growth**k for k in range(count + 1)]
    edges = [
        lowest + math.floor(size * sum(pieces[:k]) / sum(pieces) + 0.5 + 1e-9)
        for k in range(count + 2)
    ]
    return [(edges[k], max(edges[k], edges[k + 2] - 1)) for k in range(count)]


def parse_groups(text: str, lowest: int, highest: int) -> tuple[Span, ...]:
    """Groups from `none`, a preset, `geometric[:L]`, `equal[:L]` or ranges like `21-28,24-33`."""
    text = text.strip().lower()
    if text == "none":
        return ()
    if text in PRESETS:
        first, *inner, last = PRESETS[text]
        groups = [(lowest, first), *inner, (last, highest)]
    elif made := re.fullmatch(r"(geometric|equal)(?::(\d+))?", text):
        count, growth = (5, _GROWTH) if made[1] == "geometric" else (3, 1.0)
        groups = _overlapping(lowest, highest, int(made[2] or count), growth)
    else:
        groups = [_parse_span(part) for part in text.split(",")]
    clipped = tuple((max(low, lowest), min(high, highest)) for low, high in groups)
    for number, (low, high) in enumerate(clipped, 1):
        if low > high:
            raise InputError(f"group {number} of '{text}' has none of the ranks {lowest}-{highest}")
    for rank in range(lowest, highest + 1):
        if not any(low <= rank <= high for low, high in clipped):
            raise InputError(f"no group holds rank {rank}: they must cover {lowest} to {highest}")
    return clipped


def _parse_span(text: str) -> Span:
    span = re.fullmatch(r"\s*(-?\d+)\s*[-\N{EN DASH}]\s*(-?\d+)\s*", text)
    if not span:
        raise InputError(
            f"'{text}' is not a group: give ranges such as 21-28,24-33, or one of "
            f"{', '.join(PRESETS)}, geometric:L, equal:L, none"
        )
    return int(span[1]), int(span[2])


def format_groups(groups: tuple[Span, ...]) -> str:
    return ",".join(f"{low}-{high}" for low, high in groups) or "none"
