"""Parting a list, so that a model is scored on images that it has not seen.

Images that belong together stay together: the copies of a file, and the rows that have one value in
a column, such as a person. Each such set has a draw, a number from 0 to 1 that comes from a hash.
So a set keeps its side in every list and every run, unless the list is very short.
"""

import hashlib
from collections import Counter
from collections.abc import Sequence

from mwr.data.lists.samples import Sample
from mwr.errors import InputError
from mwr.files import checksum

# Enough for 90% intervals, with a few to spare for photos in which no face is found.
_LEAST_HELD = 24


def _draws(samples: Sequence[Sample], column: str | None) -> list[float]:
    leaders: dict[str, str] = {}

    def leader(key: str) -> str:
        while key in leaders:
            key = leaders[key]
        return key

    keys: list[str] = []
    first_copy: dict[str, str] = {}
    for sample in samples:
        file, value = checksum(sample.path), sample.column(column).casefold() if column else ""
        keys.append(hashlib.sha256(value.encode()).hexdigest() if value else file)
        # One file under two people makes them one set.
        low, high = sorted(map(leader, (keys[-1], first_copy.setdefault(file, keys[-1]))))
        if low != high:
            leaders[high] = low
    return [int(leader(key)[:8], 16) / 16**8 for key in keys]


def _too_few(samples: Sequence[Sample], sets: int, column: str | None, need: str) -> InputError:
    what = f"values of {column}" if column else "different files"
    return InputError(f"the list's {len(samples)} images have only {sets} {what}: {need}")


def split(
    samples: Sequence[Sample], share: float, column: str | None = None, top_up: bool = True
) -> tuple[list[Sample], list[Sample]]:
    """Training and validation samples. Each rank keeps a training image, where that leaves enough.

    Without `top_up` it always does, however few are left. Runs of format 1 were split so.
    """
    draws = _draws(samples, column)
    sizes, last = Counter(draws), dict[int, float]()
    for sample, draw in zip(samples, draws, strict=True):
        last[sample.rank] = max(draw, last.get(sample.rank, 0.0))
    needed = set(last.values())
    spare = sorted(sizes.keys() - needed)
    # The windows need both ends of the range, and can do without a rank between them.
    spare += sorted(needed - {last[min(last)], last[max(last)]}) if top_up else []
    if not spare:
        need = "training needs the least and the greatest rank, and validation one more"
        raise _too_few(samples, len(sizes), column, f"{need}. Add images, or --validation-list")
    least = max(1, min(_LEAST_HELD, len(samples) // 8), int(0.75 * share * len(samples)))
    held: set[float] = set()
    count = 0
    for draw in spare:
        if count < (least if top_up else 1) or (draw < share and draw not in needed):
            held.add(draw)
            count += sizes[draw]
    return (
        [sample for sample, draw in zip(samples, draws, strict=True) if draw not in held],
        [sample for sample, draw in zip(samples, draws, strict=True) if draw in held],
    )


def folds(samples: Sequence[Sample], most: int, column: str | None = None) -> list[int]:
    """Each sample's fold, for cross-validation."""
    draws = _draws(samples, column)
    turn = {draw: index % most for index, draw in enumerate(sorted(set(draws)))}
    if len(turn) < 3:
        raise _too_few(samples, len(turn), column, "cross-validation needs three")
    return [turn[draw] for draw in draws]
