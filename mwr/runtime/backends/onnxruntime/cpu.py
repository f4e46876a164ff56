"""ONNX Runtime on the CPU."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from mwr.bundle.manifest import Variant
from mwr.bundle.reader import Bundle, head_constants
from mwr.machine import processor_name, release_freed_memory
from mwr.method.arrays import Array, Arrays
from mwr.onnx_runtime import cpu_session, import_onnxruntime
from mwr.runtime.backends.host import HostBackend, Images
from mwr.runtime.backends.options import RuntimeOptions

FASTEST = ("int8", "fp32", "fp16")
# Larger batches are no faster on a CPU: their activations leave the cache.
_PIXELS_AT_ONCE = 60_000
# A head works on every window of every image, and its session keeps the most that it ever needed.
_ROWS_AT_ONCE = 4


def describe(name: str, options: RuntimeOptions) -> str:
    return f"{import_onnxruntime().__version__} on {processor_name()}"


def open_backend(name: str, bundle: Bundle, options: RuntimeOptions) -> "CpuBackend":
    variant = bundle.variants("cpu", options.precision, FASTEST)[0]
    backend = CpuBackend(bundle, variant, options)
    backend.check_probe()
    release_freed_memory()
    return backend


def encode(session: Any, images: Images, step: int | None = None) -> Array:
    return _in_steps(session, "images", images, step or _images_at_once(len(images[0])), {})[0]


def _images_at_once(size: int) -> int:
    return max(1, _PIXELS_AT_ONCE // size**2)


def _in_steps(session: Any, name: str, rows: Images, step: int, constants: Arrays) -> list[Array]:
    """The graph's outputs for all the rows of its input `name`, from runs of `step` rows."""
    if len(rows) <= step:
        outputs: list[Array] = session.run(None, {name: np.ascontiguousarray(rows), **constants})
        return outputs
    starts = range(0, len(rows), step)
    parts = [_in_steps(session, name, rows[at : at + step], step, constants) for at in starts]
    return [*map(np.concatenate, zip(*parts, strict=True))]


class CpuBackend(HostBackend):
    """With `whole_batches`, each batch goes through each graph whole, to check the graphs."""

    name = "onnxruntime"

    def __init__(
        self,
        bundle: Bundle,
        variant: Variant,
        options: RuntimeOptions,
        whole_batches: bool = False,
    ) -> None:
        versions = {"onnxruntime": import_onnxruntime().__version__}
        # ONNX Runtime loads an encoder on one core, so the rest is loaded beside it.
        with ThreadPoolExecutor(1) as pool:
            each = (self.load_encoder(bundle, name, variant, options) for name in variant.encoders)
            encoders = pool.submit(lambda: list(each))
            super().__init__(self.name, versions, bundle, variant, options)
            # A head is too little work to be worth waking a second thread for.
            self._heads = [cpu_session(bundle.file(name), 1) for name in variant.heads]
        self.encoders, self.whole_batches = encoders.result(), whole_batches
        self._constants = [head_constants(self.arrays, n) for n in range(len(self._heads))]
        self.probe_rows = min(self.probe_rows, _images_at_once(self.manifest.preprocessing.size))
        # Optimising a graph leaves behind more memory than its weights take.
        release_freed_memory()

    @staticmethod
    def load_encoder(bundle: Bundle, name: str, variant: Variant, options: RuntimeOptions) -> Any:
        return cpu_session(bundle.file(name), options.threads)

    def encode(self, encoder: int, images: Images) -> Array:
        # A transformer's INT8 takes its ranges from the batch, so its images must go one by one.
        step = len(images) if self.whole_batches else 1 if self.setup.precision == "int8" else None
        return encode(self.encoders[encoder], images, step)

    def run_head(self, index: int, features: Array) -> list[Array]:
        step = len(features) if self.whole_batches else _ROWS_AT_ONCE
        return _in_steps(self._heads[index], "features", features, step, self._constants[index])

    def close(self) -> None:
        del self.encoders, self._heads, self._constants, self.arrays
