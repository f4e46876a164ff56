"""The fields that `--at-least` and `--probabilities` add to a row, as flat columns."""

from collections.abc import Iterable

from mwr.batch.rows import Row
from mwr.bundle.manifest import Manifest
from mwr.method.units import Rank
from mwr.runtime.results.chances import Extras
from mwr.text import printable

_AT_LEAST, _PROBABILITY, _MOST_LIKELY, _TRACK = "at_least_", "probability_", "most_likely", "track_"
_LEAST_SHOWN = 0.005


class ChanceColumns:
    """A column for each threshold and for each rank. A track's are there where faces are found."""

    def __init__(self, manifest: Manifest, extras: Extras, tracks: bool = False) -> None:
        self._classes = manifest.classes
        self._ranks = [self.name_of(rank) for rank in manifest.scale_ranks]
        self._each = [_PROBABILITY + printable(name) for name in self._ranks]
        self.short = [*map(_column, extras.at_least), *[_MOST_LIKELY] * extras.probabilities]
        """Those that fit on a terminal."""
        self.names = self.short + self._each * extras.probabilities
        self.names += [_TRACK + name for name in self.short] * tracks

    def name_of(self, rank: Rank) -> str:
        return self._classes[int(rank)] if self._classes else str(rank)

    def cells(self, row: Row) -> Row:
        cells = dict(zip(self._each, row.get("probabilities", ()), strict=False))
        for prefix in ("", _TRACK):
            cells |= {prefix + _column(k): v for k, v in row.get(f"{prefix}at_least", {}).items()}
        return cells

    def likely_ranks(self, probabilities: Iterable[float]) -> str:
        pairs = zip(self._ranks, probabilities, strict=True)
        return ", ".join(f"{name} ({each:.0%})" for name, each in pairs if each > _LEAST_SHOWN)


def _column(threshold: str) -> str:
    return _AT_LEAST + printable(threshold)


def asked_in(names: Iterable[str], thresholds: Iterable[str] = ()) -> frozenset[str]:
    """What a job was asked for, from its columns, or from a row's fields and its thresholds."""
    own = (name for name in names if name.startswith(_AT_LEAST) or name == _MOST_LIKELY)
    return frozenset([*own, *map(_column, thresholds)])


def flags_for(asked: frozenset[str]) -> str:
    flags = (
        "--probabilities" if name == _MOST_LIKELY else f"--at-least {name.removeprefix(_AT_LEAST)}"
        for name in sorted(asked)
    )
    return " ".join(flags) or "neither --at-least nor --probabilities"
