"""Progress bars on stderr. They stay off until a command or a program asks for them."""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")
_shown = False


def show_progress(shown: bool = True) -> None:
    """Turn on the progress bars of long work. They go to stderr, and only to a terminal."""
    global _shown
    _shown = shown


def progress(items: Iterable[T], what: str, total: int | None = None) -> Iterable[T]:
    if not _shown:
        return items
    from tqdm import tqdm

    # disable=None keeps bars out of redirected output.
    bar: Iterable[T] = tqdm(items, desc=what, total=total, leave=False, disable=None, delay=0.5)
    return bar
