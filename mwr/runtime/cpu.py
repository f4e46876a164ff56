"""ONNX Runtime on the CPU."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mwr.errors import BackendError, ImageError, first_line, require
from mwr.images import Pixels
from mwr.runtime.backend import Batch, Meter, Setup, Tables, timed
from mwr.runtime.bundle import Array, Arrays, Bundle, head_constants
from mwr.runtime.gpu.frames import DeviceFrame
from mwr.runtime.machine import processor_name, release_freed_memory, usable_cores
from mwr.runtime.manifest import Variant

FASTEST = ("int8", "fp32", "fp16")
# Larger batches are no faster on a CPU: their activations leave the cache.
_PIXELS_AT_ONCE = 60_000
# A head works on every window of every image, and its session keeps the most that it ever needed.
_ROWS_AT_ONCE = 8


def cpu_session(model: Path | bytes, threads: int | None = None) -> Any:
    ort = require("onnxruntime", "cpu")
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


def encode(session: Any, images: Pixels, whole: bool = False) -> Array:
    step = len(images) if whole else max(1, _PIXELS_AT_ONCE // images.shape[1] ** 2)
    return _in_steps(session, "images", images, step, {})[0]


def _in_steps(session: Any, name: str, rows: Array, step: int, constants: Arrays) -> list[Array]:
    """The graph's outputs for all the rows of its input `name`, from runs of `step` rows."""
    parts: list[list[Array]] = [
        session.run(None, {name: rows[start : start + step], **constants})
        for start in range(0, len(rows), step)
    ]
    return parts[0] if len(parts) == 1 else [*map(np.concatenate, zip(*parts, strict=True))]


class CpuBackend:
    def __init__(
        self,
        bundle: Bundle,
        variant: Variant,
        arrays: Arrays,
        threads: int | None,
        whole_batches: bool = False,
    ) -> None:
        self.whole_batches = whole_batches
        versions = {"onnxruntime": require("onnxruntime", "cpu").__version__}
        hardware = f"{processor_name()}, {threads or usable_cores()} threads"
        self.setup = Setup("onnxruntime", "cpu", variant.precision, hardware, versions)
        self.encoders = [cpu_session(bundle.file(name), threads) for name in variant.encoders]
        # A head is too little work to be worth waking a second thread for.
        self.heads = [cpu_session(bundle.file(name), 1) for name in variant.heads]
        # Optimising a graph leaves behind more memory than its weights take.
        release_freed_memory()
        self.constants = [head_constants(arrays, index) for index in range(len(self.heads))]
        # One batch uses every core. More at once would only multiply the memory.
        self.lock = threading.Lock()
        self._probe = arrays["probe_image"]

    @contextmanager
    def stage(self, images: Batch, meter: Meter | None = None) -> Iterator["_Job"]:
        if isinstance(images[0], DeviceFrame):
            raise ImageError("the frames are on a GPU and the predictor is on the CPU")
        with timed(meter, "upload"):
            batch = np.ascontiguousarray(images)
        with self.lock:
            yield _Job(self, batch, meter)

    def warm_up(self) -> None:
        with self.stage(self._probe[None]) as job:
            job.start()
            job.score({index: [0] for index in range(1, len(self.heads))})

    def encode_only(self, counts: Mapping[int, int]) -> None:
        for encoder, count in counts.items():
            encode(self.encoders[encoder], self._probe[None].repeat(count, axis=0))

    def device_memory(self) -> None:
        return None

    def close(self) -> None:
        self.encoders, self.heads, self.constants = [], [], []


class _Job:
    def __init__(self, backend: CpuBackend, images: Pixels, meter: Meter | None) -> None:
        self.backend, self.images, self.meter = backend, images, meter

    def start(self) -> tuple[Array, Tables]:
        self.features = self._encode(0, self.images)
        table, neighbours = self._head(0, self.features)
        return neighbours, {0: table}

    def score(self, wanted: Mapping[int, Sequence[int]]) -> Tables:
        tables = {}
        for index, rows in wanted.items():
            if len(self.backend.encoders) == 1:
                features = self.features.take(rows, axis=0)
            else:
                features = self._encode(index, self.images.take(rows, axis=0))
            tables[index] = self._head(index, features)[0]
        return tables

    def _encode(self, encoder: int, images: Pixels) -> Array:
        if self.meter:
            self.meter.passes.append({encoder: len(images)})
        with timed(self.meter, "encoder"):
            return encode(self.backend.encoders[encoder], images, self.backend.whole_batches)

    def _head(self, index: int, features: Array) -> list[Array]:
        head, constants = self.backend.heads[index], self.backend.constants[index]
        step = len(features) if self.backend.whole_batches else _ROWS_AT_ONCE
        with timed(self.meter, "head"):
            return _in_steps(head, "features", features, step, constants)
