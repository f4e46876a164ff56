"""A queue in which a long request holds no short one up."""

import threading
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

Owner = TypeVar("Owner", bound=Hashable)
Item = TypeVar("Item")


class Turns(Generic[Owner, Item]):
    """Each owner's items leave in order, and the owners take turns. Hold `lock` for every call."""

    def __init__(self, lock: threading.Lock) -> None:
        self.changed = threading.Condition(lock)
        self._queues: dict[Owner, deque[Item]] = {}
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def count(self, owner: Owner) -> int:
        return len(self._queues.get(owner, ()))

    def put(self, owner: Owner, items: Sequence[Item]) -> None:
        if items:
            self._queues.setdefault(owner, deque()).extend(items)
            self._count += len(items)
            self.changed.notify(len(items))

    def take(self, may: Callable[[Owner], bool]) -> Item | None:
        """The next item of the first owner that `may` have one. That owner then goes last."""
        if (owner := next(filter(may, self._queues), None)) is None:
            return None
        queue = self._queues.pop(owner)
        item = queue.popleft()
        self._count -= 1
        if queue:
            self._queues[owner] = queue
        return item
