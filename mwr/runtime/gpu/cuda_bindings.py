"""CUDA through NVIDIA's cuda-bindings, in the GPU's primary context, which PyTorch shares."""

import ctypes
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from mwr.errors import BackendError, first_line, require
from mwr.images import Pixels
from mwr.runtime.gpu.cuda import NoGpuError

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
        release = self._call("cuDriverGetVersion")
        self.versions = {
            "cuda-bindings": require("cuda.bindings", "tensorrt").__version__,
            "CUDA driver": f"{release // 1000}.{release % 1000 // 10}",
        }
        self._context = self._call("cuDevicePrimaryCtxRetain", self._device)
        self._owned: list[tuple[str, Any]] = []

    def _call(self, name: str, *arguments: Any) -> Any:
        status, *results = getattr(self._driver, name)(*arguments)
        if status:
            advice = ": lower max_batch" if status.name.endswith("OUT_OF_MEMORY") else ""
            raise BackendError(f"{name} failed with {status.name}{advice}")
        return results[0] if results else None

    def _own(self, release: str, thing: Any) -> Any:
        self._owned.append((release, thing))
        return thing

    @contextmanager
    def current(self) -> Iterator[None]:
        self._call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            self._call("cuCtxPopCurrent")

    def stream(self) -> int:
        flags = int(self._driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
        return int(self._own("cuStreamDestroy", self._call("cuStreamCreate", flags)))

    def allocate(self, size: int) -> int:
        return int(self._own("cuMemFree", self._call("cuMemAlloc", size)))

    def pinned(self, size: int) -> Pixels:
        address = int(self._own("cuMemFreeHost", self._call("cuMemHostAlloc", size, 0)))
        return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))

    def upload(self, target: int, source: Pixels, stream: int) -> None:
        self._call("cuMemcpyHtoDAsync", target, source.ctypes.data, source.nbytes, stream)

    def download(self, target: Pixels, source: int, stream: int) -> None:
        self._call("cuMemcpyDtoHAsync", target.ctypes.data, source, target.nbytes, stream)

    def copy(self, target: int, source: int, size: int, stream: int) -> None:
        self._call("cuMemcpyDtoDAsync", target, source, size, stream)

    def wait(self, stream: int) -> None:
        self._call("cuStreamSynchronize", stream)

    def record(self, stream: int, work: Callable[[], None]) -> Callable[[], None]:
        # Thread-local, so that the app's other threads can go on using CUDA meanwhile.
        mode = self._driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        try:
            self._call("cuStreamBeginCapture", stream, mode)
            try:
                work()
            finally:
                graph = self._own("cuGraphDestroy", self._call("cuStreamEndCapture", stream))
            ready = self._own("cuGraphExecDestroy", self._call("cuGraphInstantiate", graph, 0))
        except BackendError as error:
            log.warning("Running without a CUDA graph, which is slower: %s", error)
            return work
        return partial(self._call, "cuGraphLaunch", ready, stream)

    def free_memory(self) -> int:
        return int(self._call("cuMemGetInfo"))

    def close(self) -> None:
        # After a fault in the context these calls fail too. All are made, to free what can be.
        self._driver.cuCtxPushCurrent(self._context)
        while self._owned:
            release, thing = self._owned.pop()
            getattr(self._driver, release)(thing)
        self._driver.cuCtxPopCurrent()
        self._driver.cuDevicePrimaryCtxRelease(self._device)
