"""Do work before its consumer asks for it, in order and in bounded memory."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def prefetch(work: Callable[[T], R], items: Iterable[T], depth: int) -> Iterator[R]:
    """Like `map`, with up to `depth` items in work at once."""
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(depth, "mwr") as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) == depth:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def in_background(items: Iterable[T], drop: bool = False) -> Generator[T, None, None]:
    """Make the next item on another thread while this one is in use.

    With `drop` that thread never waits for its consumer, who gets only the newest item.
    """
    ready: list[T] = []
    errors: list[BaseException] = []
    changed, ended, left = threading.Condition(), False, False

    def produce() -> None:
        nonlocal ended
        source = iter(items)
        try:
            for item in source:
                with changed:
                    ready[:] = [item]
                    changed.notify()
                    changed.wait_for(lambda: drop or left or not ready)
                    if left:
                        break
            if isinstance(source, Generator):
                source.close()
        except BaseException as error:
            errors.append(error)
        with changed:
            ended = True
            changed.notify()

    thread = threading.Thread(target=produce, name="mwr", daemon=True)
    thread.start()
    try:
        while True:
            with changed:
                changed.wait_for(lambda: ready or ended)
                if not ready:
                    break
                item = ready.pop()
                changed.notify()
            yield item
    finally:
        with changed:
            left = True
            changed.notify()
        if not sys.is_finalizing():
            thread.join()
    if errors:
        raise errors[0]
