"""One source's work, on its own thread: a file is read whole, and a feed is followed."""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import datetime, timezone
from typing import Any

from mwr.data.video.reading import Frame
from mwr.errors import ImageError
from mwr.live.events import Event
from mwr.live.feeds import Down, Feed
from mwr.live.visits import TICK, Tell, Visits
from mwr.runtime.video.frames import Stamper, in_groups

STALLED = 2.5
"""A live source that gives no frame for this many seconds is down."""
ENDED = "the file has ended"


class Source:
    """It has a feed if it is live."""

    def __init__(
        self,
        name: str,
        feed: Feed | None,
        visits: Callable[[Tell, bool], Visits],
        give: Callable[[Event], None],
    ) -> None:
        self.name, self.feed, self._give = name, feed, give
        self._stopped, self._cause = feed.stopped if feed else threading.Event(), ""
        self._visits = visits(self._tell, bool(feed))
        self._up: bool | None = None
        self.stamper: Stamper | None = None
        """For one whose frames the app pushes."""

    def stop(self, cause: str) -> None:
        self._cause = cause
        self.feed.stop() if self.feed else self._stopped.set()

    def read(self, frames: Iterator[Frame]) -> None:
        try:
            with closing(frames):  # type: ignore[type-var]
                for group in in_groups(frames):
                    if self._stopped.is_set():
                        break
                    self._see(group)
        except ImageError as error:
            self._down(str(error))
        else:
            self._down(self._cause or ENDED)

    def follow(self, feed: Feed) -> None:
        while not self._stopped.is_set():
            item = feed.get(TICK)
            if isinstance(item, Frame):
                self._see([item])
                continue
            if item:
                self._down(item.cause)
                continue
            self._visits.tick(feed.time())
            if self._up and feed.now() - feed.arrived > STALLED:
                feed.put(Down(f"it has sent no frame for {STALLED:g} seconds"))
        self._down(self._cause)

    def _see(self, frames: list[Frame]) -> None:
        if frames and not self._up:
            self._up, self._visits.time = True, max(self._visits.time, frames[0].time)
            self._tell("up", self._visits.time, {})
        if frames:
            self._visits.see(frames)

    def _down(self, cause: str) -> None:
        """Once for each outage, however often it is tried."""
        self._visits.end()
        if self._up is not False:
            self._up = False
            self._tell("down", self._visits.time, {"cause": cause})

    def _tell(self, event: str, time: float, fields: dict[str, Any]) -> None:
        clock = datetime.now(timezone.utc).isoformat(timespec="milliseconds") if self.feed else None
        self._give(Event(event=event, source=self.name, time=round(time, 3), clock=clock, **fields))
