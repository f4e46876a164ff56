"""Do work before its consumer asks for it, in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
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
