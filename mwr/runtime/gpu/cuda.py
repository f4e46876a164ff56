"""The little of CUDA that the backends need. cuda-bindings and PyCUDA each provide it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from importlib.util import find_spec
from typing import Protocol

from mwr.errors import BackendError
from mwr.images import Pixels

LAYERS = ("cuda-bindings", "pycuda")


class NoGpuError(BackendError):
    no_gpu = True

    def __init__(self, cause: str) -> None:
        super().__init__(f"no usable GPU ({cause}): check nvidia-smi, or use --device cpu")


class Cuda(Protocol):
    """One GPU. Streams and device addresses are integers. Copies are queued on a stream.

    Calls are made inside `current()`. What they create lasts until `close()`.
    """

    gpu: str
    capability: tuple[int, int]
    versions: dict[str, str]

    def current(self) -> AbstractContextManager[None]:
        """Make the context this thread's, and put back the app's own afterwards."""

    def stream(self) -> int: ...

    def allocate(self, size: int) -> int: ...

    def pinned(self, size: int) -> Pixels: ...

    def upload(self, target: int, source: Pixels, stream: int) -> None: ...

    def download(self, target: Pixels, source: int, stream: int) -> None: ...

    def copy(self, target: int, source: int, size: int, stream: int) -> None: ...

    def wait(self, stream: int) -> None:
        """Until the stream's work is done. It can be another library's stream."""

    def record(self, stream: int, work: Callable[[], None]) -> Callable[[], None]:
        """A call that queues the same work: as one CUDA graph, where this layer has them."""

    def free_memory(self) -> int: ...

    def close(self) -> None: ...


def open_cuda(index: int, layer: str = "auto") -> Cuda:
    has_bindings = find_spec("cuda") and find_spec("cuda.bindings")
    if layer == "pycuda" or (layer == "auto" and not has_bindings and find_spec("pycuda")):
        from mwr.runtime.gpu.cuda_pycuda import PyCuda

        return PyCuda(index)
    from mwr.runtime.gpu.cuda_bindings import Bindings

    return Bindings(index)
