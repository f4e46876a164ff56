"""ONNX Runtime on the CPU."""

import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from mwr.arrays import Array, Arrays
from mwr.errors import BackendError, ImageError, first_line
from mwr.images import Pixels
from mwr.runtime.backends.interface import Batch, Part, Rows, Setup, Table
from mwr.runtime.backends.onnxruntime.lazy_head import LazyHeads
from mwr.runtime.backends.onnxruntime.package import import_onnxruntime
from mwr.runtime.bundle import Bundle, head_constants
from mwr.runtime.device_frames import DeviceArray, DeviceFrame
from mwr.runtime.machine import processor_name, release_freed_memory, usable_cores
from mwr.runtime.manifest import Variant
from mwr.runtime.options import RuntimeOptions
from mwr.runtime.probe import FEATURES, NEIGHBOURS, Outputs, Probe, joined

FASTEST = ("int8", "fp32", "fp16")
# Larger batches are no faster on a CPU: their activations leave the cache.
_PIXELS_AT_ONCE = 60_000
# A head works on every window of every image, and its session keeps the most that it ever needed.
_ROWS_AT_ONCE = 4
_PROBE_ROWS = 3

Images = Array | Sequence[Pixels]
"""A list is joined a few images at a time, so that no batch is in memory twice."""


def describe(name: str, options: RuntimeOptions) -> str:
    return f"{import_onnxruntime().__version__} on {processor_name()}"


def open_backend(name: str, bundle: Bundle, options: RuntimeOptions) -> "CpuBackend":
    variant = bundle.variants("cpu", options.precision, FASTEST)[0]
    backend = CpuBackend(bundle, variant, options)
    backend.check_probe()
    release_freed_memory()
    return backend


def cpu_session(model: Path | bytes, threads: int | None = None) -> Any:
    ort = import_onnxruntime()
    options = ort.SessionOptions()
    options.log_severity_level = 4
    # Its own default, one thread for each physical core, ignores a limit set on the process.
    limited = usable_cores() < (os.cpu_count() or 1)
    options.intra_op_num_threads = threads or (usable_cores() if limited else 0)
    # Each session has its own threads, which must not spin on while the next session works.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Weights stay out of the arena, which rounds their size up.
    options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
    try:
        return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise BackendError(f"ONNX Runtime cannot load a graph: {first_line(error)}") from error


def encode(session: Any, images: Images, whole: bool = False) -> Array:
    step = len(images) if whole else _images_at_once(len(images[0]))
    return _in_steps(session, "images", images, step, {})[0]


def _images_at_once(size: int) -> int:
    return max(1, _PIXELS_AT_ONCE // size**2)


def _in_steps(session: Any, name: str, rows: Images, step: int, constants: Arrays) -> list[Array]:
    """The graph's outputs for all the rows of its input `name`, from runs of `step` rows."""
    parts: list[list[Array]] = [
        session.run(None, {name: np.ascontiguousarray(rows[start : start + step]), **constants})
        for start in range(0, len(rows), step)
    ]
    return parts[0] if len(parts) == 1 else [*map(np.concatenate, zip(*parts, strict=True))]


class CpuBackend:
    """With `plain_graphs`, each batch goes through each graph whole, to check the graphs."""

    def __init__(
        self,
        bundle: Bundle,
        variant: Variant,
        options: RuntimeOptions,
        plain_graphs: bool = False,
    ) -> None:
        versions = {"onnxruntime": import_onnxruntime().__version__}
        self.manifest, self.variant, self.plain_graphs = bundle.manifest, variant, plain_graphs
        hardware = f"{processor_name()}, {options.threads or usable_cores()} threads"
        self.setup = Setup("onnxruntime", "cpu", variant.precision, hardware, versions)
        self.max_batch, self._arrays = options.max_batch, bundle.arrays(variant)
        self.ranks = self._arrays["ranks"]
        self.encoders = [cpu_session(bundle.file(n), options.threads) for n in variant.encoders]
        graphs = [bundle.file(name) for name in variant.heads]
        # A head is too little work to be worth waking a second thread for.
        self._heads = [cpu_session(graph, 1) for graph in graphs]
        self._lazy = LazyHeads(graphs, self.manifest.method, self._arrays)
        # Optimising a graph leaves behind more memory than its weights take.
        release_freed_memory()
        # One batch uses every core. More at once would only multiply the memory.
        self.lock = threading.Lock()

    def load(self, images: Batch) -> "_LoadedBatch":
        return _LoadedBatch(self, cast(Images, images))

    def encode(self, encoder: int, images: Images) -> Array:
        return encode(self.encoders[encoder], images, self.plain_graphs)

    def run_head(self, index: int, features: Array) -> list[Array]:
        """The head's table, and for the global head the neighbours."""
        step = len(features) if self.plain_graphs else _ROWS_AT_ONCE
        constants = head_constants(self._arrays, index)
        return _in_steps(self._heads[index], "features", features, step, constants)

    def score(self, index: int, features: Array, alone: bool) -> list[Any]:
        """As `run_head`, but with a lazy table if the image is `alone` in its batch."""
        if alone and not self.plain_graphs:
            return self._lazy.run(index, features[0])
        return self.run_head(index, features)

    def check_probe(self) -> None:
        probe = Probe(self.manifest.method, self.variant.precision, self._arrays)
        images = probe.images(min(_PROBE_ROWS, _images_at_once(self.manifest.preprocessing.size)))
        references = probe.features(_PROBE_ROWS)
        for encoder in range(len(self.encoders)):
            features = np.concatenate([self.encode(encoder, image[None]) for image in images])
            probe.check_stored(encoder, self._outputs(encoder, features[:1], alone=True))
            if len(images) > 1:
                probe.check(encoder, {FEATURES: self.encode(encoder, images)}, {FEATURES: features})
            probe.check_stored(encoder, self._outputs(encoder, features[:1]))
            singly = joined([self._outputs(encoder, row[None]) for row in references])
            probe.check(encoder, self._outputs(encoder, references), singly)

    def _outputs(self, encoder: int, features: Array, alone: bool = False) -> Outputs:
        outputs = {FEATURES: features}
        for index in self.manifest.heads_on(encoder):
            found = map(np.array, self.score(index, features, alone))
            outputs |= zip((index, NEIGHBOURS), found, strict=False)
        return outputs

    def frames(self, array: DeviceArray, copy: bool) -> list[DeviceFrame]:
        raise ImageError("the frames are on a GPU and the predictor is on the CPU")

    def input_buffer(self, count: int) -> Pixels:
        return np.zeros((count, *self._arrays["probe_image"].shape), np.uint8)

    def run_bare(self, part: Part, counts: Mapping[int, int]) -> None:
        for index, count in counts.items():
            if part == "head":
                self.score(index, self._arrays["references"][[0] * count], alone=count == 1)
            elif index < len(self.encoders):
                self.encode(index, self._arrays["probe_image"][None].repeat(count, axis=0))

    def device_memory(self) -> None:
        return None

    def close(self) -> None:
        del self.encoders, self._heads, self._lazy, self._arrays


class _LoadedBatch:
    def __init__(self, backend: CpuBackend, images: Images) -> None:
        self.backend, self.images, self.count = backend, images, len(images)

    def __enter__(self) -> "_LoadedBatch":
        self.backend.lock.acquire()
        return self

    def __exit__(self, *_: object) -> None:
        self.backend.lock.release()

    def start(self) -> tuple[Array, dict[int, Table]]:
        self.features = self.backend.encode(0, self.images)
        table, neighbours = self.backend.score(0, self.features, self.count == 1)
        return neighbours, {0: table}

    def score(self, wanted: Mapping[int, Rows]) -> dict[int, Table]:
        tables = {}
        for index, rows in wanted.items():
            if len(self.backend.encoders) > 1:
                features = self.backend.encode(index, [self.images[row] for row in rows])
            else:
                features = self.features if self.count == 1 else self.features.take(rows, axis=0)
            tables[index] = self.backend.score(index, features, self.count == 1)[0]
        return tables
