"""What the GPU pipeline asks of TensorRT and of ONNX Runtime."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from mwr.runtime.backends.cuda.layer import Cuda
from mwr.runtime.backends.cuda.plan import Graph

ALIGNMENT = 256


@dataclass(frozen=True)
class Buffer:
    """A tensor in device memory."""

    address: int
    shape: tuple[int, ...]
    dtype: Any = np.uint8

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * int(np.dtype(self.dtype).itemsize)

    def first(self, rows: int) -> "Buffer":
        return Buffer(self.address, (rows, *self.shape[1:]), self.dtype)


class Runner(Protocol):
    versions: dict[str, str]
    capturable: bool
    """Whether its work can go into a CUDA graph."""

    def load(self, graph: Graph) -> int:
        """Returns the bytes of scratch memory that running it takes."""

    def bind(
        self,
        graph: Graph,
        inputs: Mapping[str, Buffer],
        outputs: Mapping[str, Buffer],
        scratch: Buffer,
        stream: int,
    ) -> Callable[[], None]:
        """A call that queues a loaded graph on the stream, always on these buffers."""

    def accept(self) -> None:
        """The graphs loaded since the last verdict gave the right results."""

    def reject(self) -> bool:
        """They did not. Returns whether loading them again, which builds them anew, could help."""

    def unload(self) -> None:
        """Free all that was loaded and bound."""


def new_buffer(cuda: Cuda, shape: tuple[int, ...], dtype: Any = np.uint8) -> Buffer:
    return Buffer(cuda.allocate(Buffer(0, shape, dtype).nbytes), shape, dtype)


def new_scratch(cuda: Cuda, runner: Runner, graphs: Iterable[Graph]) -> Buffer:
    """Load graphs that run on one stream, and so can share it."""
    return new_buffer(cuda, (max(ALIGNMENT, *map(runner.load, graphs)),))


def captured(
    cuda: Cuda, runner: Runner, stream: int, work: Callable[[], None]
) -> Callable[[], None]:
    work()  # An engine's first run sets things up, which a capture does not allow.
    cuda.wait(stream)
    return cuda.capture(stream, work) if runner.capturable else work
