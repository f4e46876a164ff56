"""The one list of backends."""

import importlib
from dataclasses import dataclass
from typing import Any

CUDA_LAYERS = ("cuda-bindings", "pycuda")


@dataclass(frozen=True)
class Entry:
    """`module` is imported only when the backend is tried. It has two functions:

    - `describe(name, options)` returns the version and the hardware, as a line of text.
    - `open_backend(name, bundle, options)` returns a `Backend` that has passed the probe.

    Each raises a `BackendError` or a `MissingExtraError` that says why it cannot run here.
    """

    name: str
    device: str
    module: str
    cuda_layers: tuple[str, ...] = ()
    """Those through which it can reach the GPU."""

    def load(self) -> Any:
        return importlib.import_module(self.module)

    def __str__(self) -> str:
        return f"{self.name} on {self.device}"


BACKENDS = [
    Entry("tensorrt", "cuda", "mwr.runtime.backends.tensorrt.backend", CUDA_LAYERS),
    Entry("tensorrt-rtx", "cuda", "mwr.runtime.backends.tensorrt.backend", CUDA_LAYERS),
    Entry("onnxruntime", "cuda", "mwr.runtime.backends.onnxruntime.gpu", ("cuda-bindings",)),
    Entry("openvino", "cpu", "mwr.runtime.backends.openvino"),
    Entry("onnxruntime", "cpu", "mwr.runtime.backends.onnxruntime.cpu"),
]
"""The fastest first."""


def backend_names() -> tuple[str, ...]:
    return tuple(dict.fromkeys(entry.name for entry in BACKENDS))
