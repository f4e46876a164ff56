"""From the names in a label list to files, also after their folder has moved."""

import os
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath, PureWindowsPath

from mwr.errors import InputError, brief

_Parts = tuple[str, ...]


def composed(text: str) -> str:
    """A Mac spells an accent apart from its letter (NFD), and a keyboard as one with it (NFC)."""
    return unicodedata.normalize("NFC", text)


class Locator:
    """A file that is not where the list says is looked for under `root`, by the end of its path.

    That is a guess. `doubts` names the guesses that the list's other rows contradict.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._paths: dict[Path, set[_Parts]] = {}
        self._guesses: list[tuple[int, str, Path, _Parts]] = []
        self._moved: set[_Parts] = set()
        self._stayed: set[_Parts] = set()
        self._listings: dict[Path, dict[str, str]] = {}

    def find(self, row: int, name: str, database: str) -> tuple[Path, str]:
        """The file, and its name without any absolute part."""
        if not name:
            raise InputError("the file name is blank")
        root, given = self._root, PurePosixPath(name.replace("\\", "/"))
        if absolute := given.is_absolute() or PureWindowsPath(name).drive:
            parts, shown = given.parts, given.name
            places = [Path(given), *(root.joinpath(*parts[k:]) for k in range(1, len(parts)))]
        else:
            parts, shown = (database, *given.parts), str(given)
            places = [root / database / given, root / given, root / name]
        for dropped, place in enumerate(places):
            if os.path.isfile(place) or os.path.isfile(place := self._as_stored(place)):
                self._paths.setdefault(place, set()).add(tuple(map(composed, parts)))
                moved = parts[:dropped] if absolute else ()
                if dropped:
                    self._guesses.append((row, name, place, moved))
                    self._moved.add(moved)
                elif absolute:
                    self._stayed.add(parts[:-1])
                return place, shown.encode(errors="backslashreplace").decode()
        raise InputError(
            f"the image '{name[:200]}' is not under {root}; set the folder with --images"
        )

    def _as_stored(self, path: Path) -> Path:
        """With each part spelt as its folder has it."""
        if str(path).isascii():
            return path
        found = Path()
        for part in path.parts:
            if not os.path.lexists(found / part):
                part = self._listing(found).get(composed(part), part)
            found /= part
        return found

    def _listing(self, folder: Path) -> dict[str, str]:
        if folder not in self._listings:
            self._listings[folder] = {}
            with suppress(OSError, ValueError):
                self._listings[folder] = {composed(name): name for name in os.listdir(folder)}
        return self._listings[folder]

    def doubts(self) -> Iterator[tuple[int, str]]:
        for row, name, place, moved in self._guesses:
            outer = any(moved[:k] in self._moved for k in range(1, len(moved)))
            if len(self._paths[place]) > 1 or outer or moved in self._stayed:
                yield (
                    row,
                    (
                        f"the image '{brief(name)}' is missing, and other rows show that {place} "
                        "cannot stand for it; set the folder with --images"
                    ),
                )
