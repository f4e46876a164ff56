"""A batch's way through the GPU: one upload, then each encoder that it needs on its own stream."""

import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import cast

from mwr.errors import BackendError
from mwr.images import Pixels
from mwr.runtime.backend import Batch, Meter, Setup, Tables, timed
from mwr.runtime.bundle import Array, Arrays
from mwr.runtime.gpu.cuda import Cuda
from mwr.runtime.gpu.frames import DeviceFrame
from mwr.runtime.gpu.lane import NEIGHBOURS, Lane
from mwr.runtime.gpu.runner import Runner
from mwr.runtime.gpu.sizes import engine_sizes
from mwr.runtime.manifest import Manifest, Variant

# One batch uploads while another computes. More would only wait.
_SLOTS = 2
# A large batch goes up in pieces, each while the next is copied to pinned memory.
_FRAMES_PER_UPLOAD = 8


@dataclass(frozen=True)
class _Slot:
    host: Pixels
    device: int
    stream: int


class GpuBackend:
    """Takes over `cuda` and `runner`, and closes them, also if it fails to open."""

    def __init__(
        self,
        cuda: Cuda,
        runner: Runner,
        manifest: Manifest,
        variant: Variant,
        arrays: Arrays,
        max_batch: int,
        setup: Setup,
    ) -> None:
        self.cuda, self.manifest, self.setup = cuda, manifest, setup
        self.lanes: list[Lane] = []
        self._finalizer = weakref.finalize(self, _release, cuda, runner, self.lanes)
        self._finalizer.atexit = False
        self._sizes = engine_sizes(max_batch)
        self._computing, self._vacancy = threading.Lock(), threading.Semaphore(_SLOTS)
        self._bare: dict[tuple[int, int], Callable[[], None]] = {}
        self._recordable = runner.recordable
        image = arrays["probe_image"]
        try:
            with cuda.current():
                self._free_at_first = cuda.free_memory()
                self._slots = [
                    _Slot(
                        cuda.pinned(max_batch * image.nbytes).reshape(-1, *image.shape),
                        cuda.allocate(max_batch * image.nbytes),
                        cuda.stream(),
                    )
                    for _ in range(_SLOTS)
                ]
                for index in range(len(variant.encoders)):
                    self.lanes.append(
                        Lane(cuda, runner, manifest, variant, arrays, index, self._sizes)
                    )
                    # The smallest size now, so that a backend that cannot work says so at once.
                    self.lanes[index].plan(1)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def stage(self, images: Batch, meter: Meter | None = None) -> Iterator["_Job"]:
        with self._vacancy, self.cuda.current():
            slot = self._slots.pop()
            try:
                with timed(meter, "upload"):
                    frames = self._place(images, slot)
                yield _Job(self, frames, meter)
            finally:
                self._slots.append(slot)

    def _place(self, images: Batch, slot: _Slot) -> list[int]:
        """The address of each frame on the device."""
        if isinstance(images[0], DeviceFrame):
            frames = cast(Sequence[DeviceFrame], images)
            for stream in {frame.stream for frame in frames if frame.stream}:
                self.cuda.wait(stream)
            return [frame.address for frame in frames]
        size = slot.host[0].nbytes
        for start in range(0, len(images), _FRAMES_PER_UPLOAD):
            end = min(len(images), start + _FRAMES_PER_UPLOAD)
            for row in range(start, end):
                slot.host[row] = cast(Array, images[row])
            self.cuda.upload(slot.device + start * size, slot.host[start:end], slot.stream)
        self.cuda.wait(slot.stream)
        return [slot.device + row * size for row in range(len(images))]

    def run(self, frames: Mapping[int, Sequence[int]], meter: Meter | None) -> Tables:
        """Run encoders side by side, each with its heads, on the frames at these addresses."""
        if meter:
            meter.passes.append({encoder: len(own) for encoder, own in frames.items()})
        tables: Tables = {}
        with self._computing:
            try:
                for encoder, own in frames.items():
                    self.lanes[encoder].launch(own, meter)
                for encoder, own in frames.items():
                    tables |= self.lanes[encoder].collect(len(own))
            except BaseException:
                _drain(self.cuda, self.lanes)  # Queued work still reads the caller's frames.
                raise
        return tables

    def warm_up(self) -> None:
        with self._computing, self.cuda.current():
            for lane in self.lanes:
                for size in self._sizes:
                    lane.plan(size)

    def encode_only(self, counts: Mapping[int, int]) -> None:
        with self._computing, self.cuda.current():
            for encoder, count in counts.items():
                lane = self.lanes[encoder]
                for size in lane.splits[count]:
                    if (encoder, size) not in self._bare:
                        work = lane.plan(size)[0].encoder
                        recorded = self.cuda.record(lane.stream, work) if self._recordable else work
                        self._bare[encoder, size] = recorded
                    self._bare[encoder, size]()
            for encoder in counts:
                self.cuda.wait(self.lanes[encoder].stream)

    def device_memory(self) -> int:
        with self.cuda.current():
            return self._free_at_first - self.cuda.free_memory()

    def close(self) -> None:
        self._bare.clear()
        self._finalizer()


def _drain(cuda: Cuda, lanes: Sequence[Lane]) -> None:
    for lane in lanes:
        with suppress(Exception):  # The fault that led here is the one to report.
            cuda.wait(lane.stream)


def _release(cuda: Cuda, runner: Runner, lanes: list[Lane]) -> None:
    with suppress(BackendError), cuda.current():
        _drain(cuda, lanes)
        while lanes:
            lanes.pop().close()
        runner.close()
    cuda.close()


class _Job:
    def __init__(self, backend: GpuBackend, frames: list[int], meter: Meter | None) -> None:
        self.backend, self.frames, self.meter = backend, frames, meter

    def start(self) -> tuple[Array, Tables]:
        self.tables = self.backend.run({0: self.frames}, self.meter)
        return self.tables.pop(NEIGHBOURS), self.tables

    def score(self, wanted: Mapping[int, Sequence[int]]) -> Tables:
        if len(self.backend.lanes) == 1:
            return {index: self.tables[index].take(rows, axis=0) for index, rows in wanted.items()}
        frames = {index: [self.frames[row] for row in rows] for index, rows in wanted.items()}
        return self.backend.run(frames, self.meter)
