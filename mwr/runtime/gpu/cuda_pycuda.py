"""CUDA through PyCUDA, in the app's own context where it has one. PyCUDA has no CUDA graphs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from mwr.errors import BackendError, first_line, require
from mwr.images import Pixels
from mwr.runtime.gpu.cuda import NoGpuError

_NON_BLOCKING = 1


class PyCuda:
    def __init__(self, index: int) -> None:
        self._driver = driver = require("pycuda.driver", "pycuda")
        try:
            driver.init()
            device = driver.Device(index)
            self._context = driver.Context.get_current()
            self._borrowed = self._context is not None and self._context.get_device() == device
            if not self._borrowed:
                self._context = device.retain_primary_context()
        except driver.Error as error:
            raise NoGpuError(first_line(error)) from error
        self.gpu: str = device.name()
        self.capability: tuple[int, int] = device.compute_capability()
        self.versions = {"pycuda": require("pycuda", "pycuda").VERSION_TEXT}
        self._streams: dict[int, Any] = {}
        self._memory: list[Any] = []

    @contextmanager
    def current(self) -> Iterator[None]:
        try:
            self._context.push()
            try:
                yield
            finally:
                self._context.pop()
        except self._driver.Error as error:
            raise BackendError(first_line(error)) from error

    def stream(self) -> int:
        stream = self._driver.Stream(_NON_BLOCKING)
        self._streams[stream.handle] = stream
        return int(stream.handle)

    def allocate(self, size: int) -> int:
        memory = self._driver.mem_alloc(size)
        self._memory.append(memory)
        return int(memory)

    def pinned(self, size: int) -> Pixels:
        array: Pixels = self._driver.pagelocked_empty(size, np.uint8)
        self._memory.append(array.base)
        return array

    def upload(self, target: int, source: Pixels, stream: int) -> None:
        self._driver.memcpy_htod_async(target, source, self._streams[stream])

    def download(self, target: Pixels, source: int, stream: int) -> None:
        self._driver.memcpy_dtoh_async(target, source, self._streams[stream])

    def copy(self, target: int, source: int, size: int, stream: int) -> None:
        self._driver.memcpy_dtod_async(target, source, size, self._streams[stream])

    def wait(self, stream: int) -> None:
        # PyCUDA cannot wrap another library's stream, so for one of those it waits for all.
        self._streams.get(stream, self._context).synchronize()

    def record(self, stream: int, work: Callable[[], None]) -> Callable[[], None]:
        return work

    def free_memory(self) -> int:
        return int(self._driver.mem_get_info()[0])

    def close(self) -> None:
        with self.current():
            while self._memory:
                self._memory.pop().free()
            self._streams.clear()
        # PyCUDA releases a primary context with the last reference to it.
        self._context = None
