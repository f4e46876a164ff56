"""CUDA through PyCUDA, in the app's own context where it has one. PyCUDA has no CUDA graphs."""

import ctypes
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from mwr.data.images.loading import Pixels
from mwr.errors import BackendError, first_line, require
from mwr.method.arrays import Array
from mwr.runtime.backends.interface import NoGpuError

_NON_BLOCKING, _DEVICE_ORDINAL = 1, 9


def _call_driver(name: str, *arguments: Any) -> None:
    """For the calls that PyCUDA lacks."""
    driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    if status := getattr(driver, name)(*arguments):
        raise BackendError(f"{name} failed with CUDA error {status}")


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
        self.driver_version: int = driver.get_driver_version()
        self.versions = {"pycuda": require("pycuda", "pycuda").VERSION_TEXT}
        self._streams: dict[int, Any] = {}
        self._releases: list[Callable[[], None]] = []
        self._event: Any = None
        self._event_lock = threading.Lock()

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
        if self._event is None:
            self._event = self._driver.Event(self._driver.event_flags.DISABLE_TIMING)
        stream = self._driver.Stream(_NON_BLOCKING)
        self._streams[stream.handle] = stream
        return int(stream.handle)

    def allocate(self, size: int) -> int:
        memory = self._driver.mem_alloc(size)
        self._releases.append(memory.free)
        return int(memory)

    def pinned(self, size: int) -> Pixels:
        array = self._driver.pagelocked_empty(size, np.uint8)
        self._releases.append(array.base.free)
        return np.asarray(array)

    def pin(self, memory: Pixels) -> None:
        # PyCUDA's own register_host_memory crashes the process.
        start = memory.ctypes.data_as(ctypes.c_void_p)  # It keeps the array alive.
        _call_driver("cuMemHostRegister_v2", start, ctypes.c_size_t(memory.nbytes), 0)
        self._releases.append(lambda: _call_driver("cuMemHostUnregister", start))

    def upload(self, target: int, source: Array, stream: int) -> None:
        self._driver.memcpy_htod_async(target, source, self._streams[stream])

    def download(self, target: Array, source: int, stream: int) -> None:
        self._driver.memcpy_dtoh_async(target, source, self._streams[stream])

    def copy(self, target: int, source: int, size: int, stream: int) -> None:
        self._driver.memcpy_dtod_async(target, source, size, self._streams[stream])

    def follow(self, stream: int, leader: int) -> None:
        if leader not in self._streams:
            # PyCUDA cannot name another library's stream, so the host waits for all of them.
            self._context.synchronize()
            return
        with self._event_lock:
            self._event.record(self._streams[leader])
            self._streams[stream].wait_for_event(self._event)

    def wait(self, stream: int) -> None:
        self._streams[stream].synchronize()

    def capture(self, stream: int, work: Callable[[], None]) -> Callable[[], None]:
        return work

    def free_memory(self) -> int:
        return int(self._driver.mem_get_info()[0])

    def gpu_of(self, address: int) -> int:
        gpu, pointer = ctypes.c_int(), ctypes.c_void_p(address)
        _call_driver("cuPointerGetAttribute", ctypes.byref(gpu), _DEVICE_ORDINAL, pointer)
        return gpu.value

    def finish(self) -> None:
        for stream in self._streams.values():
            with suppress(self._driver.Error):
                stream.synchronize()

    def free(self) -> None:
        while self._releases:
            with suppress(self._driver.Error, BackendError):
                self._releases.pop()()
        self._streams.clear()
        self._event = None

    def close(self) -> None:
        if not self._borrowed:
            # PyCUDA releases a primary context only while it is current, and cannot pop it after
            # that. So a thread of its own does it, and the app's threads keep their contexts.
            thread = threading.Thread(target=self._release_primary_context)
            thread.start()
            thread.join()

    def _release_primary_context(self) -> None:
        with suppress(self._driver.Error):
            self._context.push()
            self._context.detach()
