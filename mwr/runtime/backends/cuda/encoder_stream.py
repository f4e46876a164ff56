"""One encoder and its heads on a stream of their own.

The stream runs one thing at a time, so all its engines share their scratch memory and their
buffers. Every execution context keeps the addresses that it was bound to, since changing them
would invalidate the CUDA graphs that were captured from it.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from mwr.bundle.manifest import Manifest
from mwr.bundle.reader import head_constants
from mwr.method.arrays import Array, Arrays
from mwr.runtime.backends.cuda.layer import Cuda
from mwr.runtime.backends.cuda.loader import Slot
from mwr.runtime.backends.cuda.plan import EncoderPlan, Graph
from mwr.runtime.backends.cuda.runner import (
    ALIGNMENT,
    Buffer,
    Runner,
    captured,
    new_buffer,
    new_scratch,
)
from mwr.runtime.backends.interface import Part, Rows
from mwr.runtime.backends.probe import FEATURES, NEIGHBOURS, Outputs, joined

_NO_ROWS = np.empty(0, np.int32)

Call = Callable[[], None]


@dataclass(frozen=True)
class Pass:
    """A fixed number of one slot's images through the encoder and its heads, in one launch."""

    size: int
    launch: Call
    rows: Array
    """Pinned: the rows to gather. Empty for a pass that reads the slot's first rows."""
    outputs: Outputs
    """Pinned: where its results arrive."""


class EncoderStream:
    """Its passes are listed by slot.

    `direct` and `gathered` have them by size. The global encoder also has `from_host`, which
    begins by uploading one image from the slot's pinned memory.
    """

    def __init__(
        self,
        cuda: Cuda,
        runner: Runner,
        plan: EncoderPlan,
        manifest: Manifest,
        arrays: Arrays,
        slots: Sequence[Slot],
    ) -> None:
        self.cuda, self.runner, self.plan, self.stream = cuda, runner, plan, cuda.stream()
        self._scratch = new_scratch(cuda, runner, plan.graphs)
        regressors = manifest.method.heads_on(plan.encoder)
        # The features come first in the block of results, so every size has them at one address.
        self._widths = {FEATURES: manifest.features}
        self._widths |= {i: len(manifest.method.regressors[i].windows) for i in regressors}
        if not plan.encoder:
            self._widths[NEIGHBOURS] = manifest.method.neighbours
        self._results = new_buffer(self.cuda, (self._layout(plan.sizes[-1])[1],))
        shape = (plan.sizes[-1], manifest.features)
        self.features = Buffer(self._results.address, shape, np.float32)
        self._written = [self._results]
        constants = {
            index: {name: self._put(array) for name, array in head_constants(arrays, index).items()}
            for index in regressors
        }
        self._heads = {size: self._bind_heads(size, constants) for size in plan.sizes}
        self._encoders: dict[int, Call] = {}
        self.direct: list[dict[int, Pass]] = []
        self.from_host: list[Pass] = []
        for slot in slots:
            encoders = {size: self._bind_encoder(size, slot.images) for size in plan.direct}
            self.direct.append({size: self._pass(size, each) for size, each in encoders.items()})
            if not plan.encoder:
                upload = partial(cuda.upload, slot.images.address, slot.pinned[0], self.stream)
                self.from_host.append(self._pass(1, _in_turn(upload, encoders[1])))
        self.gathered = self._gathering_passes(slots)
        self._bare: dict[tuple[Part, int], Call] = {}

    def launch(self, slot: int, count: int, rows: Rows) -> list[Pass]:
        """Queue the work for those rows, in rising order, of a slot that holds `count` images."""
        run = self.plan.splits[len(rows)]
        if len(rows) == count and len(run) == 1 and (whole := self.direct[slot].get(run[0])):
            whole.launch()
            return [whole]
        passes, done = [], 0
        for at, size in enumerate(run):
            gathering, own = self.gathered[slot][size][run[:at].count(size)], rows[done:][:size]
            # The padding keeps the rows of an earlier launch, and its results are never read.
            gathering.rows[: len(own)] = own
            gathering.launch()
            passes.append(gathering)
            done += size
        return passes

    def run_heads(self, features: Array) -> Outputs:
        """The heads alone, on features from the host. Their number is one of the plan's sizes."""
        block, outputs = self._host_results(len(features), partial(np.empty, dtype=np.uint8))
        self.send(self.features, features)
        self._heads[len(features)]()
        self.cuda.download(block, self._results.address, self.stream)
        self.cuda.wait(self.stream)
        return outputs

    def clear(self) -> None:
        """For the probe: wipe what earlier passes wrote, so that the next must write it again."""
        for buffer in self._written:
            self.send(buffer, np.zeros(buffer.nbytes, np.uint8))

    def send(self, buffer: Buffer, array: Array) -> None:
        self.cuda.upload(buffer.address, np.ascontiguousarray(array), self.stream)
        self.cuda.wait(self.stream)

    def launch_bare(self, part: Part, count: int) -> None:
        for size in self.plan.splits[count]:
            if (part, size) not in self._bare:
                work = (self._encoders if part == "encoder" else self._heads)[size]
                self._bare[part, size] = captured(self.cuda, self.runner, self.stream, work)
            self._bare[part, size]()

    def _gathering_passes(self, slots: Sequence[Slot]) -> list[dict[int, list[Pass]]]:
        """For each slot and size, as many passes as a round can need, since each keeps results."""
        plan, most = self.plan, Counter[int]()
        if not plan.gather:
            return [{} for _ in slots]
        for run in plan.splits:
            most |= Counter(run)
        images = new_buffer(self.cuda, (plan.gathered[-1], *plan.frame))
        rows = new_buffer(self.cuda, (plan.gathered[-1],), np.int32)
        self._written.append(images)
        encoders = {size: self._bind_encoder(size, images) for size in plan.gathered}

        def gathering(size: int, gather: Call) -> Pass:
            chosen = self.cuda.pinned(rows.nbytes).view(np.int32)
            chosen[:] = 0
            upload = partial(self.cuda.upload, rows.address, chosen, self.stream)
            return self._pass(size, _in_turn(upload, gather, encoders[size]), chosen)

        gathers = [
            self._bind(plan.gather, {"rows": rows, "frames": slot.images}, {"gathered": images})
            for slot in slots
        ]
        return [
            {size: [gathering(size, gather) for _ in range(most[size])] for size in plan.gathered}
            for gather in gathers
        ]

    def _pass(self, size: int, encode: Call, rows: Array = _NO_ROWS) -> Pass:
        block, outputs = self._host_results(size, self.cuda.pinned)
        download = partial(self.cuda.download, block, self._results.address, self.stream)
        launch = captured(
            self.cuda, self.runner, self.stream, _in_turn(encode, self._heads[size], download)
        )
        return Pass(size, launch, rows, outputs)

    def _bind_encoder(self, size: int, images: Buffer) -> Call:
        inputs, outputs = {"images": images.first(size)}, {"features": self.features.first(size)}
        self._encoders[size] = self._bind(self.plan.encoders[size], inputs, outputs)
        return self._encoders[size]

    def _bind_heads(self, size: int, constants: dict[int, dict[str, Buffer]]) -> Call:
        places = {
            key: Buffer(self._results.address + start, (size, self._widths[key]), _dtype(key))
            for key, start in self._layout(size)[0].items()
        }
        calls = []
        for index, graph in self.plan.heads[size].items():
            inputs = {"features": self.features.first(size)} | constants[index]
            outputs = {"estimates": places[index]}
            if not index:
                outputs["neighbours"] = places[NEIGHBOURS]
            calls.append(self._bind(graph, inputs, outputs))
        return _in_turn(*calls)

    def _bind(self, graph: Graph, inputs: dict[str, Buffer], outputs: dict[str, Buffer]) -> Call:
        return self.runner.bind(graph, inputs, outputs, self._scratch, self.stream)

    def _layout(self, size: int) -> tuple[dict[int, int], int]:
        """Where each output starts in the one block that is copied back, and the block's length."""
        starts, end = {}, 0
        for key, width in self._widths.items():
            starts[key] = end
            end += math.ceil(size * width * 4 / ALIGNMENT) * ALIGNMENT
        return starts, end

    def _host_results(self, size: int, allocate: Callable[[int], Array]) -> tuple[Array, Outputs]:
        """A block for the results on the host, and each output's part of it."""
        starts, length = self._layout(size)
        block = allocate(length)
        return block, {
            key: np.ndarray((size, self._widths[key]), _dtype(key), block, start)
            for key, start in starts.items()
        }

    def _put(self, array: Array) -> Buffer:
        buffer = new_buffer(self.cuda, array.shape, array.dtype.type)
        self.send(buffer, array)
        return buffer


def results_of(passes: Sequence[Pass], count: int) -> Outputs:
    """The first `count` rows of passes that have finished."""
    if len(passes) == 1 and passes[0].size == count:
        return passes[0].outputs
    outputs = joined([each.outputs for each in passes])
    return {key: rows[:count] for key, rows in outputs.items()}


def _in_turn(*calls: Call) -> Call:
    def run() -> None:
        for call in calls:
            call()

    return run


def _dtype(key: int) -> type[np.int32] | type[np.float32]:
    return np.int32 if key == NEIGHBOURS else np.float32
