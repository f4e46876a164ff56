"""The detector's engines, on one stream and with one scratch memory."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from mwr.method.arrays import Array
from mwr.runtime.backends.cuda.faces.plan import STAGE_LENGTH, FacePlan
from mwr.runtime.backends.cuda.faces.sampling import Row
from mwr.runtime.backends.cuda.faces.store import Held
from mwr.runtime.backends.cuda.layer import Cuda
from mwr.runtime.backends.cuda.plan import Graph, splits
from mwr.runtime.backends.cuda.runner import Buffer, Runner, captured, new_buffer, new_scratch

T = TypeVar("T")
_FOR_EACH_ROW = ("axes", "strides", "colours", "extents", "similarities")


@dataclass(frozen=True)
class Engine:
    inputs: dict[str, Buffer]
    """Those with a row for each look or cut."""
    outputs: dict[str, Buffer]
    launch: Callable[[], None]


class Engines:
    """Hold `queueing` for every call."""

    def __init__(self, cuda: Cuda, runner: Runner, plan: FacePlan, store: Buffer) -> None:
        self.cuda, self.plan, self.stream, self._runner = cuda, plan, cuda.stream(), runner
        self.queueing, self._store = threading.Lock(), store
        self._scratch = new_scratch(cuda, runner, plan.graphs)
        self._stage = new_buffer(cuda, (STAGE_LENGTH,))
        self._widened = new_buffer(cuda, (STAGE_LENGTH,), np.float16)
        self._widen = self._bind(plan.widen, {"bytes": self._stage}, {"values": self._widened})
        self.looks = {
            canvas: {
                n: self._engine(each, faces=((n, *dict(each.shapes)["best"], 15), np.float32))
                for n, each in graphs.items()
            }
            for canvas, graphs in plan.looks.items()
        }
        crop = plan.side, plan.side, 3
        self.cuts = {
            n: self._engine(each, crops=((n, *crop), np.uint8), tones=((n, 4), np.float32))
            for n, each in plan.cuts.items()
        }

    def store(self, picture: Held) -> None:
        """Queue its bytes' way into the store, unless they have taken it."""
        if picture.stored:
            return
        picture.stored, done, staged = True, picture.start, 0
        blocks = list(picture.layout().blocks)
        while blocks:
            piece, rest = blocks[0][: STAGE_LENGTH - staged], blocks[0][STAGE_LENGTH - staged :]
            blocks[:1] = [rest] if len(rest) else []
            if isinstance(piece, range):
                self.cuda.copy(self._stage.address + staged, piece.start, len(piece), self.stream)
            else:
                self.cuda.upload(self._stage.address + staged, piece, self.stream)
            staged += len(piece)
            if staged == STAGE_LENGTH or not blocks:
                self._widen()
                target = self._store.address + 2 * done
                self.cuda.copy(target, self._widened.address, 2 * staged, self.stream)
                done, staged = done + staged, 0

    def run(self, engine: Engine, rows: Sequence[Row]) -> None:
        """The padding repeats those rows. An upload from plain memory takes its bytes at once."""
        for name, buffer in engine.inputs.items():
            given = np.array([row[name] for row in rows], buffer.dtype)
            self.cuda.upload(buffer.address, np.resize(given, buffer.shape), self.stream)
        engine.launch()

    def _engine(self, graph: Graph, **results: tuple[tuple[int, ...], Any]) -> Engine:
        inputs = {"store": self._store}
        outputs = {name: new_buffer(self.cuda, *each) for name, each in results.items()}
        for key, size in graph.shapes:
            if key not in inputs:
                # The other inputs count the places along one axis.
                first: Array = np.ones(size) if key in _FOR_EACH_ROW else np.arange(size[0])
                first = first.astype(np.int32 if key == "strides" else np.float32)
                inputs[key] = new_buffer(self.cuda, size, first.dtype.type)
                self.cuda.upload(inputs[key].address, first, self.stream)
        own = {key: each for key, each in inputs.items() if key in _FOR_EACH_ROW}
        return Engine(own, outputs, self._bind(graph, inputs, outputs))

    def _bind(
        self, graph: Graph, inputs: dict[str, Buffer], outputs: dict[str, Buffer]
    ) -> Callable[[], None]:
        work = self._runner.bind(graph, inputs, outputs, self._scratch, self.stream)
        return captured(self.cuda, self._runner, self.stream, work)


def in_batches(
    engines: Mapping[int, Engine], items: Sequence[T]
) -> Iterator[tuple[Engine, Sequence[T]]]:
    most = max(engines)
    while items:
        size = splits(tuple(engines), most)[min(len(items), most)][0]
        yield engines[size], items[:size]
        items = items[size:]
