"""OpenVINO on the CPU, for the encoders. It can use a processor's BF16 arithmetic.

The heads, with the search for neighbours, stay in ONNX Runtime and in FP32. So does the detector,
since OpenVINO takes longer to prepare for a new size of picture than to search it.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from mwr.bundle.manifest import Variant
from mwr.bundle.reader import Bundle
from mwr.errors import BackendError, first_line, require
from mwr.machine import processor_name, release_freed_memory, usable_cores
from mwr.method.arrays import Array
from mwr.runtime.backends.host import Images
from mwr.runtime.backends.interface import NoGainError
from mwr.runtime.backends.onnxruntime.cpu import CpuBackend
from mwr.runtime.backends.options import RuntimeOptions

_TELEMETRY = "openvino_telemetry"


@cache
def _library() -> tuple[Any, Any]:
    """Importing it sends a report to Intel, unless it finds no package for that."""
    before = sys.modules.get(_TELEMETRY)
    sys.modules[_TELEMETRY] = None  # type: ignore[assignment]
    try:
        openvino = require("openvino", "openvino")
    finally:
        del sys.modules[_TELEMETRY]
        sys.modules.update({_TELEMETRY: before} if before else {})
    return openvino, openvino.Core()


def has_bf16() -> bool:
    return "BF16" in _library()[1].get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def _version() -> str:
    return str(_library()[0].__version__).partition("-")[0]


def describe(name: str, options: RuntimeOptions) -> str:
    return f"{_version()} on {processor_name()}, with{'out' * (not has_bf16())} BF16"


def open_backend(name: str, bundle: Bundle, options: RuntimeOptions) -> "OpenVinoBackend":
    unasked = options.backend == "auto" and options.precision != "bf16"
    if unasked and not (options.precision == "auto" and _gains(bundle) and has_bf16()):
        raise NoGainError("it gains only with BF16, in the processor and passed by the bundle")
    fastest = ["bf16"] * (options.precision == "bf16" or has_bf16()) + ["fp32", "fp16"]
    if not (variants := bundle.variants("cpu", options.precision, fastest)):
        raise BackendError("openvino runs no INT8 of ours: use --backend onnxruntime")
    backend = OpenVinoBackend(bundle, variants[0], options)
    backend.check_probe()
    release_freed_memory()
    return backend


def _gains(bundle: Bundle) -> bool:
    """Whether the bundle's BF16 passed, and was faster than its INT8."""
    passed = [each for each in bundle.manifest.variants if each.auto and each.device == "cpu"]
    speeds = {each.precision: each.scores.speed or 0 for each in passed if each.scores}
    return "bf16" in speeds and speeds["bf16"] >= speeds.get("int8", 0)


class _Encoder:
    """One image has all threads. In a batch it is faster that each takes images of its own."""

    def __init__(self, file: Path, size: int, bf16: bool, threads: int, batches: bool) -> None:
        core = _library()[1]
        settings = {
            "INFERENCE_PRECISION_HINT": "bf16" if bf16 else "f32",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_HYPER_THREADING": True,
            # Other threads are decoding and finding faces, and other processes may be.
            "ENABLE_CPU_PINNING": False,
        }

        def requests(streams: int) -> list[Any]:
            (model := core.read_model(file)).reshape([1, size, size, 3])
            compiled = core.compile_model(model, "CPU", settings | {"NUM_STREAMS": streams})
            # Each stream has its next image waiting.
            return [compiled.create_infer_request() for _ in range(2 * streams)]

        try:
            with ThreadPoolExecutor(2) as pool:
                made = list(pool.map(requests, sorted({1, threads if batches else 1})))
        except RuntimeError as error:
            raise BackendError(f"OpenVINO cannot load a graph: {first_line(error)}") from error
        # Each request with its own input and output.
        self._alone, self._together = (
            [(each, each.get_input_tensor().data, each.get_output_tensor().data) for each in own]
            for own in (made[0], made[-1])
        )

    def __call__(self, images: Images) -> Array:
        if len(images) == 1:
            request, pixels, output = self._alone[0]
            pixels[0] = images[0]
            request.infer(share_outputs=True)
            return np.array(output)
        features = np.empty((len(images), self._alone[0][2].shape[1]), np.float32)
        depth = len(self._together)
        for row in range(len(images) + depth):
            request, pixels, output = self._together[row % depth]
            if row >= depth:
                request.wait()
                features[row - depth] = output[0]
            if row < len(images):
                pixels[0] = images[row]
                request.start_async()
        return features


class OpenVinoBackend(CpuBackend):
    name = "openvino"

    def __init__(self, bundle: Bundle, variant: Variant, options: RuntimeOptions) -> None:
        if variant.precision == "bf16" and not has_bf16():
            raise BackendError(f"this processor, {processor_name()}, has no BF16")
        super().__init__(bundle, variant, options)
        self.setup.versions["openvino"], self.probe_rows = _version(), min(3, options.max_batch)

    @staticmethod
    def load_encoder(bundle: Bundle, name: str, variant: Variant, options: RuntimeOptions) -> Any:
        size, threads = bundle.manifest.preprocessing.size, options.threads or usable_cores()
        bf16 = variant.precision == "bf16"
        return _Encoder(bundle.file(name), size, bf16, threads, options.max_batch > 1)

    def encode(self, encoder: int, images: Images) -> Array:
        features: Array = self.encoders[encoder](images)
        return features
