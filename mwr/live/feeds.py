"""Live frames on their way to being ranked. Their giver never waits, and stale ones are dropped."""

import logging
import math
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from time import monotonic

from mwr.data.video.live import SECONDS_TO_WAIT
from mwr.data.video.reading import Frame
from mwr.errors import ImageError
from mwr.machine import release_freed_memory

log = logging.getLogger(__name__)

# A frame is stale after this many seconds, or with so many newer ones, or so many of their pixels.
_STALE, _MOST_FRAMES, _MOST_PIXELS = 0.4, 12, 16_000_000
# Drops are counted over so many seconds. Above this share a message says so, but not too often.
_COUNTED, _TOO_MANY, _BETWEEN_MESSAGES = 3.0, 0.1, 60.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 1.5
# A source that has answered before gets twice the seconds that it took, and at least these.
_LEAST_TO_OPEN = 2.5


@dataclass(frozen=True)
class Down:
    cause: str


class Feed:
    """Its time counts from its making, and goes on rising from one connection to the next."""

    def __init__(self, name: str) -> None:
        self._name, self._began = name, monotonic()
        self._items = deque[tuple[float, Frame | Down]]()
        self._changed = threading.Condition()
        self._offset: float | None = None
        self._time, self.arrived = 0.0, 0.0
        self._given = self._dropped = 0
        self._counted, self._said, self._steady = 0.0, -math.inf, False
        self.stopped = threading.Event()

    def now(self) -> float:
        return monotonic() - self._began

    def time(self) -> float:
        """By the last frame's timestamp, and the clock since it arrived."""
        return self._time + self.now() - self.arrived

    def put(self, item: Frame | Down) -> None:
        with self._changed:
            if isinstance(item, Down):
                self._offset = None
            else:
                self._offset = self.time() - item.time if self._offset is None else self._offset
                item = replace(item, time=item.time + self._offset)
                self._time, self.arrived = item.time, self.now()
                self._given += 1
                most = min(_MOST_FRAMES, _MOST_PIXELS // math.prod(item.picture.size))
                self._drop(lambda _: len(self._items) >= most)
            self._items.append((self.now(), item))
            self._changed.notify()

    def get(self, seconds: float) -> Frame | Down | None:
        """The oldest that is not stale. None if nothing came in that time."""
        with self._changed:
            self._changed.wait_for(lambda: self._items or self.stopped.is_set(), seconds)
            self._drop(lambda came: len(self._items) > 1 and self.now() - came > _STALE)
            item = self._items.popleft()[1] if self._items else None
        self._count()
        return item

    def stop(self) -> None:
        self.stopped.set()
        with self._changed:
            self._changed.notify()

    def _drop(self, is_due: Callable[[float], bool]) -> None:
        while first := next((e for e in self._items if isinstance(e[1], Frame)), None):
            if not is_due(first[0]):
                return
            self._items.remove(first)
            self._dropped += 1

    def _count(self) -> None:
        """A stream begins with a burst of frames, so its first seconds do not count."""
        if (now := self.now()) - self._counted < _COUNTED and self._offset is not None:
            return
        steady = self._steady and self._offset is not None
        if (
            steady
            and self._dropped > _TOO_MANY * self._given
            and now > self._said + _BETWEEN_MESSAGES
        ):
            self._said, counts = now, (self._dropped, self._given)
            log.warning("%s: too much load, so %d of %d frames were dropped", self._name, *counts)
        self._counted, self._given, self._dropped = now, 0, 0
        self._steady = self._offset is not None


def keep_reading(
    feed: Feed, first: Iterator[Frame], connect: Callable[..., Iterator[Frame]]
) -> None:
    """Until the feed is stopped. `connect` is `read_frames` for its source."""
    frames, pause, patience = first, _FIRST_PAUSE, SECONDS_TO_WAIT
    while True:
        start, opened = monotonic(), None
        try:
            with closing(frames):  # type: ignore[type-var]
                for frame in frames:
                    if feed.stopped.is_set():
                        return
                    opened = opened or monotonic()
                    feed.put(frame)
        except (ImageError, OSError) as error:
            feed.put(Down(str(error)))
        if opened:
            release_freed_memory()  # The next decoder's frames would not fit the holes of this one.
            patience = min(max(2 * (opened - start), _LEAST_TO_OPEN), SECONDS_TO_WAIT)
        pause = _FIRST_PAUSE if opened and monotonic() - opened > _LONGEST_PAUSE else pause
        if feed.stopped.wait(pause):
            return
        frames, pause = connect(opening=patience), min(2 * pause, _LONGEST_PAUSE)
