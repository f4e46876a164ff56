"""CUDA through NVIDIA's cuda-bindings, in the GPU's primary context, which PyTorch shares."""

import ctypes
import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from mwr.data.images.loading import Pixels
from mwr.errors import BackendError, first_line, require
from mwr.method.arrays import Array
from mwr.runtime.backends.interface import NoGpuError

log = logging.getLogger(__name__)


class Bindings:
    def __init__(self, index: int) -> None:
        self._driver = driver = require("cuda.bindings.driver", "tensorrt")
        try:
            self._call("cuInit", 0)
            count = self._call("cuDeviceGetCount")
        except Exception as error:  # Without a driver, the type depends on the release.
            raise NoGpuError(first_line(error)) from error
        if index >= count:
            raise NoGpuError(f"cuda:{index} was asked for, and there are {count}")
        self._device = self._call("cuDeviceGet", index)
        self.gpu = self._call("cuDeviceGetName", 256, self._device).split(b"\0")[0].decode()
        kinds = driver.CUdevice_attribute
        major, minor = (
            self._call("cuDeviceGetAttribute", kind, self._device)
            for kind in (
                kinds.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                kinds.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        self.capability = major, minor
        self.driver_version: int = self._call("cuDriverGetVersion")
        self.versions = {"cuda-bindings": require("cuda.bindings", "tensorrt").__version__}
        self._context = self._call("cuDevicePrimaryCtxRetain", self._device)
        self._owned: list[tuple[str, Any]] = []
        self._graphs: list[Any] = []
        self._callers_memory: list[Pixels] = []
        self._event: Any = None
        self._event_lock, self._can_capture = threading.Lock(), True

    def _call(self, name: str, *arguments: Any) -> Any:
        results = getattr(self._driver, name)(*arguments)
        if status := results[0]:
            advice = ": free some GPU memory" if status.name.endswith("OUT_OF_MEMORY") else ""
            raise BackendError(f"{name} failed with {status.name}{advice}")
        return results[1] if len(results) > 1 else None

    def _own(self, release: str, thing: Any) -> Any:
        self._owned.append((release, thing))
        return thing

    def current(self) -> "Bindings":
        return self

    def __enter__(self) -> None:
        self._call("cuCtxPushCurrent", self._context)

    def __exit__(self, *_: object) -> None:
        self._call("cuCtxPopCurrent")

    def stream(self) -> int:
        if self._event is None:
            flags = int(self._driver.CUevent_flags.CU_EVENT_DISABLE_TIMING)
            self._event = self._own("cuEventDestroy", self._call("cuEventCreate", flags))
        flags = int(self._driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
        return int(self._own("cuStreamDestroy", self._call("cuStreamCreate", flags)))

    def allocate(self, size: int) -> int:
        return int(self._own("cuMemFree", self._call("cuMemAlloc", size)))

    def pinned(self, size: int) -> Pixels:
        address = int(self._own("cuMemFreeHost", self._call("cuMemHostAlloc", size, 0)))
        return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))

    def pin(self, memory: Pixels) -> None:
        self._call("cuMemHostRegister", memory.ctypes.data, memory.nbytes, 0)
        self._own("cuMemHostUnregister", memory.ctypes.data)
        self._callers_memory.append(memory)

    def upload(self, target: int, source: Array, stream: int) -> None:
        self._call("cuMemcpyHtoDAsync", target, source.ctypes.data, source.nbytes, stream)

    def download(self, target: Array, source: int, stream: int) -> None:
        self._call("cuMemcpyDtoHAsync", target.ctypes.data, source, target.nbytes, stream)

    def copy(self, target: int, source: int, size: int, stream: int) -> None:
        self._call("cuMemcpyDtoDAsync", target, source, size, stream)

    def follow(self, stream: int, leader: int) -> None:
        # One event serves all: a wait keeps what the event had recorded at the time of the call.
        with self._event_lock:
            self._call("cuEventRecord", self._event, leader)
            self._call("cuStreamWaitEvent", stream, self._event, 0)

    def wait(self, stream: int) -> None:
        self._call("cuStreamSynchronize", stream)

    def capture(self, stream: int, work: Callable[[], None]) -> Callable[[], None]:
        if self._can_capture:
            try:
                graph = self._capture(stream, work)
                return partial(self._call, "cuGraphLaunch", graph, self._driver.CUstream(stream))
            except BackendError as error:
                log.warning("Running without a CUDA graph, which is slower: %s", error)
                self._can_capture = False
        return work

    def _capture(self, stream: int, work: Callable[[], None]) -> Any:
        # Thread-local, so that the app's other threads can go on using CUDA meanwhile.
        mode = self._driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        with ExitStack() as stack:
            self._call("cuStreamBeginCapture", stream, mode)
            try:
                work()
            finally:
                graph = self._call("cuStreamEndCapture", stream)
                stack.callback(self._driver.cuGraphDestroy, graph)
            self._graphs.append(self._call("cuGraphInstantiate", graph, 0))
        return self._graphs[-1]

    def free_memory(self) -> int:
        return int(self._call("cuMemGetInfo"))

    def gpu_of(self, address: int) -> int:
        which = self._driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        return int(self._call("cuPointerGetAttribute", which, address))

    def finish(self) -> None:
        # After a fault in the context these calls fail too. All are made, to free what can be.
        for release, thing in self._owned:
            if release == "cuStreamDestroy":
                self._driver.cuStreamSynchronize(thing)
        while self._graphs:
            self._driver.cuGraphExecDestroy(self._graphs.pop())

    def free(self) -> None:
        while self._owned:
            release, thing = self._owned.pop()
            getattr(self._driver, release)(thing)
        self._event = None
        self._callers_memory.clear()

    def close(self) -> None:
        self._driver.cuDevicePrimaryCtxRelease(self._device)
