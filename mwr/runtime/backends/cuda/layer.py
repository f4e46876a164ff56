"""The little of CUDA that the pipeline needs. cuda-bindings and PyCUDA each provide it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from importlib.util import find_spec
from typing import Protocol

from mwr.data.images.loading import Pixels
from mwr.errors import BackendError
from mwr.method.arrays import Array


class Cuda(Protocol):
    """One GPU. Streams and device addresses are integers. Copies are queued on a stream.

    Calls are made inside `current()`. What they create lasts until `free()`.
    """

    gpu: str
    capability: tuple[int, int]
    driver_version: int
    """The newest CUDA that the driver runs: 12080 for 12.8."""
    versions: dict[str, str]

    def current(self) -> AbstractContextManager[None]:
        """Make the context this thread's, and put back the app's own afterwards."""

    def stream(self) -> int: ...

    def allocate(self, size: int) -> int: ...

    def pinned(self, size: int) -> Pixels:
        """Host memory that the GPU copies from and to on its own. It is gone after `free()`."""

    def pin(self, memory: Pixels) -> None:
        """Pin whole pages of the caller's memory, which is ordinary again after `free()`."""

    def upload(self, target: int, source: Array, stream: int) -> None: ...

    def download(self, target: Array, source: int, stream: int) -> None: ...

    def copy(self, target: int, source: int, size: int, stream: int) -> None: ...

    def follow(self, stream: int, leader: int) -> None:
        """Make `stream` wait, on the device, for the work that is now queued on `leader`.

        `leader` can be another library's stream.
        """

    def wait(self, stream: int) -> None:
        """Block this thread until the stream's work is done."""

    def capture(self, stream: int, work: Callable[[], None]) -> Callable[[], None]:
        """A call that queues the same work: as one CUDA graph, where this layer has them."""

    def free_memory(self) -> int: ...

    def gpu_of(self, address: int) -> int:
        """The number of the GPU that holds this memory. It needs no `current()`."""

    def finish(self) -> None:
        """Wait for every stream, and destroy the CUDA graphs. Engines can be unloaded after it."""

    def free(self) -> None:
        """Free the memory and the streams. Like `finish`, it goes on past any failure."""

    def close(self) -> None:
        """Give up the context. Called outside `current()`."""


def open_cuda(index: int, layer: str = "auto", cuda_13_extra: str | None = None) -> Cuda:
    """`cuda_13_extra` names the extra of a backend that is installed in its build for CUDA 13."""
    has_bindings = find_spec("cuda") and find_spec("cuda.bindings")
    cuda: Cuda
    if layer == "pycuda" or (layer == "auto" and not has_bindings and find_spec("pycuda")):
        from mwr.runtime.backends.cuda.pycuda_layer import PyCuda

        cuda = PyCuda(index)
    else:
        from mwr.runtime.backends.cuda.bindings_layer import Bindings

        cuda = Bindings(index)
    if cuda_13_extra and cuda.driver_version < 13000:
        cuda.close()
        raise BackendError(
            f"it is built for CUDA 13, which needs NVIDIA driver 580 or later, and this driver "
            f"runs CUDA {version_text(cuda.driver_version)}: upgrade the driver, or install "
            f"mwr-deploy[{cuda_13_extra}-cu12] in a new environment"
        )
    return cuda


def version_text(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"
