"""What the GPU pipeline asks of TensorRT and of ONNX Runtime."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(frozen=True)
class Buffer:
    address: int
    shape: tuple[int, ...]
    dtype: Any


class Runner(Protocol):
    versions: dict[str, str]
    recordable: bool
    """Whether its work can go into a CUDA graph."""

    def bind(
        self, graph: str, inputs: Mapping[str, Buffer], outputs: Mapping[str, Buffer], stream: int
    ) -> Callable[[], None]:
        """A call that queues the bundle's `graph` on the stream, always on these buffers."""

    def accept(self) -> None:
        """The graphs bound since the last verdict gave the right results."""

    def reject(self) -> bool:
        """They did not. Returns whether binding them again could help."""

    def close(self) -> None: ...
