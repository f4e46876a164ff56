"""Let threads share batches, with no thread of its own and no waiting for a batch to fill."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Shared(Generic[T, R]):
    """What threads ask for during one round of `work` makes the next. One of them runs it."""

    def __init__(self, work: Callable[[list[T]], list[R]]) -> None:
        self._work, self._running = work, threading.Lock()
        self._waiting: list[tuple[Sequence[T], Future[list[R]]]] = []

    def __call__(self, items: Sequence[T]) -> list[R]:
        if not items:
            return []
        self._waiting.append((items, own := Future[list[R]]()))
        with self._running:
            if not own.done():
                self._run([self._waiting.pop(0) for _ in range(len(self._waiting))])
        return own.result()

    def _run(self, calls: "list[tuple[Sequence[T], Future[list[R]]]]") -> None:
        try:
            results = iter(self._work([item for items, _ in calls for item in items]))
        except BaseException as error:
            for _, future in calls:
                future.set_exception(error)
        else:
            for items, future in calls:
                future.set_result([next(results) for _ in items])
