"""One encoder and its heads on their own stream, with a plan for each batch size."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mwr.runtime.backend import Meter, Tables
from mwr.runtime.bundle import Array, Arrays, head_constants
from mwr.runtime.gpu.cuda import Cuda
from mwr.runtime.gpu.runner import Buffer, Runner
from mwr.runtime.gpu.sizes import splits
from mwr.runtime.manifest import Manifest, Variant
from mwr.runtime.probe import ProbeError, check_probe

NEIGHBOURS = -1
"""The key of the neighbours among a lane's tables."""
_ALIGNMENT = 256


@dataclass(frozen=True)
class Plan:
    """The engines and buffers for one batch size."""

    images: int
    features: int
    results: int
    encoder: Callable[[], None]
    heads: list[Callable[[], None]]

    def run(self) -> None:
        self.encoder()
        for head in self.heads:
            head()


def gather(cuda: Cuda, target: int, sources: Sequence[int], size: int, stream: int) -> None:
    """Copy frames of `size` bytes into one batch. Neighbours in memory go in one copy."""
    start = 0
    for end in range(1, len(sources) + 1):
        if end == len(sources) or sources[end] != sources[end - 1] + size:
            cuda.copy(target + start * size, sources[start], (end - start) * size, stream)
            start = end


class Lane:
    def __init__(
        self,
        cuda: Cuda,
        runner: Runner,
        manifest: Manifest,
        variant: Variant,
        arrays: Arrays,
        encoder: int,
        sizes: tuple[int, ...],
    ) -> None:
        self.cuda, self.runner, self.manifest, self.variant = cuda, runner, manifest, variant
        self.arrays, self.encoder, self.splits = arrays, encoder, splits(sizes)
        self.stream = cuda.stream()
        self.constants = {
            index: {name: self._put(array) for name, array in head_constants(arrays, index).items()}
            for index in manifest.heads_on(encoder)
        }
        self.widths = {i: len(manifest.method.regressors[i].windows) for i in self.constants}
        if not encoder:
            self.widths[NEIGHBOURS] = manifest.method.neighbours
        self.layouts = {size: self._layout(size) for size in sizes}
        self.host = cuda.pinned(max(sum(self.layouts[s][1] for s in run) for run in self.splits))
        self.frame_bytes = arrays["probe_image"].nbytes
        self._plans: dict[int, tuple[Plan, Callable[[], None]]] = {}

    def launch(self, frames: Sequence[int], meter: Meter | None) -> None:
        """Queue all the work for the frames at these addresses. `collect` has the results."""
        run = self.splits[len(frames)]
        plans = [self.plan(size) for size in run]  # First, since a new plan uses the host buffer.
        done = offset = 0
        for size, (plan, replay) in zip(run, plans, strict=True):
            gather(
                self.cuda, plan.images, frames[done : done + size], self.frame_bytes, self.stream
            )
            if meter:
                self._run_metered(plan, meter)
            else:
                replay()
            length = self.layouts[size][1]
            self.cuda.download(self.host[offset : offset + length], plan.results, self.stream)
            done, offset = done + size, offset + length

    def collect(self, count: int) -> Tables:
        self.cuda.wait(self.stream)
        return self._read(self.splits[count], count)

    def plan(self, size: int) -> tuple[Plan, Callable[[], None]]:
        """The plan and a call that replays it. A new one must first reproduce the probe."""
        if size not in self._plans:
            images = self.cuda.allocate(size * self.frame_bytes)
            features = self.cuda.allocate(size * self.manifest.features * 4)
            buffers = images, features, self.cuda.allocate(self.layouts[size][1])
            while size not in self._plans:
                try:
                    self._plans[size] = self._prove(self._bind(size, *buffers), size)
                    self.runner.accept()
                except ProbeError:
                    if not self.runner.reject():
                        raise
        return self._plans[size]

    def close(self) -> None:
        self._plans.clear()

    def _put(self, array: Array) -> Buffer:
        address = self.cuda.allocate(array.nbytes)
        self._send(address, array)
        return Buffer(address, array.shape, array.dtype.type)

    def _send(self, address: int, array: Array) -> None:
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        self.cuda.upload(address, data, self.stream)
        self.cuda.wait(self.stream)

    def _layout(self, size: int) -> tuple[dict[int, int], int]:
        """Where each output starts in the one block that is copied back, and the block's length."""
        starts, end = {}, 0
        for key, width in self.widths.items():
            starts[key] = end
            end += math.ceil(size * width * 4 / _ALIGNMENT) * _ALIGNMENT
        return starts, end

    def _bind(self, size: int, images: int, features: int, results: int) -> Plan:
        def output(key: int) -> Buffer:
            address = results + self.layouts[size][0][key]
            return Buffer(address, (size, self.widths[key]), _dtype(key))

        pixels = {"images": Buffer(images, (size, *self.arrays["probe_image"].shape), np.uint8)}
        between = {"features": Buffer(features, (size, self.manifest.features), np.float32)}
        encoder = self.runner.bind(
            self.variant.encoders[self.encoder], pixels, between, self.stream
        )
        heads = []
        for index, constants in self.constants.items():
            outputs = {"estimates": output(index)}
            if not index:
                outputs["neighbours"] = output(NEIGHBOURS)
            graph = self.variant.heads[index]
            heads.append(self.runner.bind(graph, between | constants, outputs, self.stream))
        return Plan(images, features, results, encoder, heads)

    def _prove(self, plan: Plan, size: int) -> tuple[Plan, Callable[[], None]]:
        cuda, length = self.cuda, self.layouts[size][1]
        self._send(plan.images, self.arrays["probe_image"][None].repeat(size, axis=0))
        plan.run()  # TensorRT must run once before it is recorded.
        cuda.wait(self.stream)
        replay = cuda.record(self.stream, plan.run) if self.runner.recordable else plan.run
        # What is checked is the replay, so it must not find the first run's results in place.
        features = np.zeros((size, self.manifest.features), np.float32)
        self._send(plan.features, features)
        self._send(plan.results, np.zeros(length, np.uint8))
        replay()
        cuda.download(features.reshape(-1).view(np.uint8), plan.features, self.stream)
        cuda.download(self.host[:length], plan.results, self.stream)
        cuda.wait(self.stream)
        tables = self._read((size,), size)
        neighbours = tables.pop(NEIGHBOURS, None)
        method, precision = self.manifest.method, self.variant.precision
        check_probe(method, precision, self.arrays, self.encoder, features, tables, neighbours)
        return plan, replay

    def _read(self, run: tuple[int, ...], count: int) -> Tables:
        """Copies, so that no result lies in a buffer that the next batch overwrites."""
        tables = {key: np.empty((count, width), _dtype(key)) for key, width in self.widths.items()}
        done = offset = 0
        for size in run:
            starts, length = self.layouts[size]
            for key, table in tables.items():
                rows = table[done : done + size].reshape(-1)
                rows[:] = np.frombuffer(self.host, rows.dtype, rows.size, offset + starts[key])
            done, offset = done + size, offset + length
        return tables

    def _run_metered(self, plan: Plan, meter: Meter) -> None:
        for stage, calls in (("upload", []), ("encoder", [plan.encoder]), ("head", plan.heads)):
            with meter.stage(stage):
                for call in calls:
                    call()
                self.cuda.wait(self.stream)


def _dtype(key: int) -> type[np.int32] | type[np.float32]:
    return np.int32 if key == NEIGHBOURS else np.float32
