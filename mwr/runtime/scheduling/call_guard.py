"""Keeps a predictor open while calls are in progress, and refuses calls once it is closed."""

import os
import threading
from collections.abc import Callable

from mwr.errors import MWRError


class CallGuard:
    """Enter it for the length of each call."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle = threading.Condition(self._lock)
        self._calls, self._closed, self._process = 0, False, os.getpid()

    @property
    def inherited(self) -> bool:
        """Whether this is a forked child, which lacks the threads, and may find locks held."""
        return os.getpid() != self._process

    def check_open(self) -> None:
        if self.inherited:
            raise MWRError("this Predictor was made before a fork: make one in each process")
        if self._closed:
            raise MWRError("this Predictor is closed")

    def __enter__(self) -> None:
        self.check_open()  # Before the lock too: a fork can leave it held.
        with self._lock:
            self.check_open()
            self._calls += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._calls -= 1
            if self._closed:
                self._idle.notify_all()

    def close(self, *releases: Callable[[], None]) -> None:
        """Wait for the calls in progress, then run `releases`. Only the first close does so."""
        if self.inherited:
            return
        with self._idle:
            if not self._closed:
                self._closed = True
                self._idle.wait_for(lambda: not self._calls)
                for release in releases:
                    release()
