"""`Watcher`: any number of sources, followed with one model in memory."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack
from functools import partial
from itertools import count
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any

from mwr.data.video.live import is_live
from mwr.data.video.reading import read_frames, shown_name
from mwr.errors import InputError, MWRError
from mwr.files import PathLike
from mwr.live.events import Event
from mwr.live.feeds import Feed, keep_reading
from mwr.live.models import Confirm, Model
from mwr.live.options import WatchOptions
from mwr.live.sources import STALLED, Source
from mwr.live.visits import Visits
from mwr.runtime.video.frames import Stamper

# On Windows, Ctrl+C reaches no thread that waits for good.
_SECONDS_TO_WAKE = 0.5


class Watcher:
    """Follows the people at any number of sources. Iterating over it gives each `Event` once.

    The keywords are the `WatchOptions` and the `PredictorOptions`. Any thread can call its methods.
    The iteration ends after `close()`, or when only files were left and the last one has ended.
    """

    def __init__(self, bundle: PathLike, **options: Any) -> None:
        self.options, self._closed = WatchOptions.take(options), False
        self._events = SimpleQueue[Event | BaseException | None]()
        self._sources: dict[str, tuple[Source, Future[None]]] = {}
        self._lock, self._closing, self._ran_out = threading.RLock(), threading.Lock(), False
        with ExitStack() as stack:
            self._first = Model(bundle, self.options.at_least, stack, **options)
            confirm: Confirm | None = None
            if self.options.confirm:
                # It need not hold the precision that was asked of the first.
                options |= {"precision": "auto"}
                second = Model(self.options.confirm, self.options.at_least, stack, **options)
                confirm = second.asked_beside(stack)
            self._visits = partial(Visits, self._first, self.options, confirm)
            self._for_files = threading.Semaphore(self._first.predictor.threads)
            self._stack = stack.pop_all()

    def add(self, source: PathLike, name: str | None = None) -> str:
        """Follow a video file, `camera:N`, or an `rtsp://` or `http://` address. Returns its name.

        On macOS, add a camera from the main thread.
        """
        address, predictor = os.fspath(source), self._first.predictor
        if not is_live(address) and not os.path.isfile(address):
            raise InputError(f"{shown_name(address)} is no file, camera:N or camera's address")
        bits, cert = predictor.manifest.preprocessing.bits, predictor.options.camera_cert
        connect = partial(read_frames, address, 1, bits, cert, stall=STALLED)
        with self._lock:
            name = self._free_name(name, shown_name(address))
            if not is_live(address):
                self._start(name, None, lambda own: self._read(own, connect()))
                return name
            feed, first = Feed(name), connect()
            self._start(name, feed, partial(Source.follow, feed=feed))
        self._on_a_thread(partial(keep_reading, feed, first, connect))
        return name

    def push(self, name: str, frame: Any, *, bgr: bool = False, time: float | None = None) -> None:
        """Give the next frame of the source with that name, in any form that `predict` takes.

        It is copied, and this never waits for the model. Its `time` is by default its arrival.
        """
        seconds, predictor = monotonic() if time is None else time, self._first.predictor
        self._check_open()
        image, cropper = predictor.feeder.one(frame, copy=True), predictor.cropper(True, bgr)
        with self._lock:
            source = self._sources.get(name, (None,))[0]
            if source and source.stamper:
                stamped = source.stamper(image, seconds, cropper)
            else:
                stamped = (stamper := Stamper())(image, seconds, cropper)
                feed = Feed(self._free_name(name, name))
                source = self._start(name, feed, partial(Source.follow, feed=feed))
                source.stamper = stamper
            assert source.feed
            source.feed.put(stamped)

    def remove(self, name: str) -> None:
        """Stop following that source. Its tracks end, each with its events."""
        if not (found := self._sources.get(name)):
            raise InputError(f"no source is named '{shown_name(name)}'")
        found[0].stop("it was removed")
        wait([found[1]])

    def close(self) -> None:
        """End every track, and free the models. The last events can still be read."""
        with self._closing:
            with self._lock:
                self._closed, sources = True, list(self._sources.values())
            for source, _ in sources:
                source.stop("the watcher was closed")
            wait([done for _, done in sources])
            self._stack.close()
        self._events.put(None)

    def __iter__(self) -> Iterator[Event]:
        while True:
            over = not self._sources and (self._closed or self._ran_out)
            try:
                item = self._events.get(not over, _SECONDS_TO_WAKE)
            except Empty:
                if over:
                    return
                continue
            if isinstance(item, BaseException):
                raise item
            if item:
                yield item

    def __enter__(self) -> "Watcher":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check_open(self) -> None:
        if self._closed:
            raise MWRError("this Watcher is closed")

    def _free_name(self, given: str | None, default: str) -> str:
        """Two addresses can differ only in what their names hide."""
        self._check_open()
        if given in self._sources:
            raise InputError(f"there is a source named '{shown_name(given or '')}' already")
        names = (f"{default} ({n})" if n > 1 else default for n in count(1))
        return given or next(each for each in names if each not in self._sources)

    def _read(self, source: Source, frames: Any) -> None:
        with self._for_files:
            source.read(frames)

    def _start(self, name: str, feed: Feed | None, work: Callable[[Source], None]) -> Source:
        source, done = Source(name, feed, self._visits, self._events.put), Future[None]()
        self._sources[name], self._ran_out = (source, done), False

        def ended() -> None:
            self._ran_out = not feed
            del self._sources[name]
            source.stop("")
            done.set_result(None)
            self._events.put(None)

        self._on_a_thread(partial(work, source), ended)
        return source

    def _on_a_thread(
        self, work: Callable[[], None], then: Callable[[], None] | None = None
    ) -> None:
        """Whoever iterates gets its failure."""

        def run() -> None:
            try:
                work()
            except Exception as error:
                self._events.put(error)
            if then:
                then()

        threading.Thread(target=run, name="mwr-watch", daemon=True).start()
