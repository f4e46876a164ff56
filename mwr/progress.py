"""Progress on stderr. It stays off until a command or a program asks for it."""

import sys
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")
_shown = False
SECONDS_BETWEEN_LINES = 30.0


def show_progress(shown: bool = True) -> None:
    """Show the progress of long work on stderr: a bar in a terminal, or a line now and then."""
    global _shown
    _shown = shown


def progress(items: Iterable[T], what: str, total: int | None = None) -> Iterable[T]:
    if not _shown:
        return items
    from tqdm import tqdm

    bar: Iterable[T]
    if sys.stderr.isatty():
        bar = tqdm(items, what, total, leave=False, delay=0.5)
    else:
        wait = SECONDS_BETWEEN_LINES
        pace = {"delay": wait, "mininterval": wait, "maxinterval": 10 * wait}
        bar = tqdm(items, what, total, leave=False, file=_Lines(), ncols=0, **pace)
    return bar


class _Lines:
    """A log file has no use for a bar that draws over itself."""

    def write(self, text: str) -> None:
        if line := text.replace("\x1b[A", "").strip():
            print(line, file=sys.stderr, flush=True)
