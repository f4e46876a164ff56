"""A stand-in for a GPU, and for the two Python layers over its driver.

Its memory is host memory. A stream does nothing until it is waited for, so that code which reads a
result too early, or reuses a buffer too soon, gets wrong numbers as it would on a real card.
"""

import ctypes
import threading
from collections import Counter
from types import SimpleNamespace

import numpy as np


class Fault(Exception):
    pass


class Card:
    def __init__(self):
        self.blocks, self.streams, self.graphs = {}, {1: []}, {}
        self.calls, self.failing = Counter(), {}
        self.capability, self.uploaded, self.retained = (9, 0), 0, 0
        self.local, self.lock, self.recording = threading.local(), threading.RLock(), {}

    @property
    def contexts(self):
        return self.local.__dict__.setdefault("contexts", [])

    def fails(self, name):
        """`failing` has, for a call, the number of its uses that succeed first."""
        self.calls[name] += 1
        return self.calls[name] > self.failing.get(name, float("inf"))

    def allocate(self, size):
        assert self.contexts, "no current context"
        block = np.full(size, 0xCD, np.uint8)
        self.blocks[block.ctypes.data] = block
        return block.ctypes.data

    def free(self, address):
        del self.blocks[address]

    def view(self, address, shape, dtype=np.uint8):
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        for start, block in list(self.blocks.items()):
            if start <= address and address + size <= start + len(block):
                return block[address - start :][:size].view(dtype).reshape(shape)
        raise AssertionError("an access outside any allocation")

    def new_stream(self):
        self.streams[handle := max(self.streams) + 1] = []
        return handle

    def queue(self, stream, work):
        assert self.contexts, "no current context"
        with self.lock:
            self.recording.get(stream, self.streams[stream]).append(work)

    def wait(self, stream):
        with self.lock:
            while self.streams[stream]:
                self.streams[stream].pop(0)()

    def upload(self, target, source, size, stream):
        self.uploaded += size
        self.queue(
            stream, lambda: ctypes.memmove(self.view(target, size).ctypes.data, source, size)
        )

    def download(self, target, source, size, stream):
        self.queue(
            stream, lambda: ctypes.memmove(target, self.view(source, size).ctypes.data, size)
        )

    def copy(self, target, source, size, stream):
        self.queue(stream, lambda: np.copyto(self.view(target, size), self.view(source, size)))

    def end_recording(self, stream):
        self.graphs[graph := object()] = self.recording.pop(stream)
        return graph

    def instantiate(self, graph, flags):
        self.graphs[ready := object()] = self.graphs[graph]
        return ready

    def retain(self, change):
        self.retained += change
        return "primary"

    def assert_free(self):
        assert (self.blocks, self.graphs, self.retained, self.contexts) == ({}, {}, 0, [])


def plug_bindings(card, driver, monkeypatch):
    """Replace the calls of the real cuda.bindings.driver. Its names and constants stay."""
    major = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
    calls = {
        "cuInit": lambda flags: None,
        "cuDeviceGetCount": lambda: 1,
        "cuDeviceGet": lambda index: index,
        "cuDeviceGetName": lambda length, device: b"Stand-in\0 ",
        "cuDeviceGetAttribute": lambda kind, device: card.capability[kind != major],
        "cuDriverGetVersion": lambda: 13000,
        "cuDevicePrimaryCtxRetain": lambda device: card.retain(1),
        "cuDevicePrimaryCtxRelease": lambda device: card.retain(-1),
        "cuCtxPushCurrent": lambda context: card.contexts.append(context),
        "cuCtxPopCurrent": lambda: card.contexts.pop(),
        "cuStreamCreate": lambda flags: card.new_stream(),
        "cuStreamDestroy": card.streams.pop,
        "cuStreamSynchronize": card.wait,
        "cuMemAlloc": card.allocate,
        "cuMemHostAlloc": lambda size, flags: card.allocate(size),
        "cuMemFree": card.free,
        "cuMemFreeHost": card.free,
        "cuMemGetInfo": lambda: 10**10 - sum(map(len, card.blocks.values())),
        "cuMemcpyHtoDAsync": card.upload,
        "cuMemcpyDtoHAsync": card.download,
        "cuMemcpyDtoDAsync": card.copy,
        "cuStreamBeginCapture": lambda stream, mode: card.recording.update({stream: []}),
        "cuStreamEndCapture": card.end_recording,
        "cuGraphInstantiate": card.instantiate,
        "cuGraphLaunch": lambda graph, stream: [card.queue(stream, w) for w in card.graphs[graph]],
        "cuGraphDestroy": card.graphs.pop,
        "cuGraphExecDestroy": card.graphs.pop,
    }
    for name, work in calls.items():

        def call(*arguments, name=name, work=work):
            if card.fails(name):
                return driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY, None
            return driver.CUresult.CUDA_SUCCESS, work(*arguments)

        monkeypatch.setattr(driver, name, call)


def pycuda_driver(card):
    class Context:
        get_current = staticmethod(lambda: card.contexts[-1] if card.contexts else None)

        def get_device(self):
            return device

        def push(self):
            card.contexts.append(self)

        def pop(self):
            assert card.contexts.pop() is self

        def synchronize(self):
            for stream in list(card.streams):
                card.wait(stream)

    class Stream:
        def __init__(self, flags):
            self.handle = card.new_stream()

        def synchronize(self):
            card.wait(self.handle)

    class Memory:
        def __init__(self, size):
            if card.fails("mem_alloc"):
                raise Fault("cuMemAlloc failed: out of memory")
            self.address = card.allocate(size)
            self.__array_interface__ = card.blocks[self.address].__array_interface__

        def __int__(self):
            return self.address

        def free(self):
            card.free(self.address)

    device = SimpleNamespace(
        name=lambda: "Stand-in",
        compute_capability=lambda: card.capability,
        retain_primary_context=Context,
    )
    return SimpleNamespace(
        Error=Fault,
        Context=Context,
        Stream=Stream,
        init=lambda: None,
        Device=lambda index: device,
        mem_alloc=Memory,
        mem_get_info=lambda: (10**10, 10**10),
        pagelocked_empty=lambda size, dtype: np.asarray(Memory(size)),
        memcpy_htod_async=lambda to, a, s: card.upload(to, a.ctypes.data, a.nbytes, s.handle),
        memcpy_dtoh_async=lambda a, at, s: card.download(a.ctypes.data, at, a.nbytes, s.handle),
        memcpy_dtod_async=lambda to, at, size, s: card.copy(to, at, size, s.handle),
    )
