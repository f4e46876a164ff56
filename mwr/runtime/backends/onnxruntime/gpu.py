"""ONNX Runtime's CUDA provider, bound to the pipeline's buffers."""

import io
import logging
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import closing, redirect_stdout
from functools import partial
from typing import Any

from mwr.bundle.reader import Bundle
from mwr.errors import BackendError, first_line
from mwr.onnx_runtime import CUDA_PROVIDER, import_cuda_build
from mwr.runtime.backends.cuda.layer import Cuda, open_cuda
from mwr.runtime.backends.cuda.opening import open_pipeline
from mwr.runtime.backends.cuda.plan import Graph
from mwr.runtime.backends.cuda.runner import Buffer
from mwr.runtime.backends.interface import Backend
from mwr.runtime.backends.options import RuntimeOptions

log = logging.getLogger(__name__)

# Its CUDA provider has no INT8 convolution.
FASTEST = ("fp16", "fp32")
# Some operators, such as Concat, take a little pinned memory in each run. A session gives that back
# only at the end of a run that waits for the GPU, so one run in this many does.
RUNS_PER_WAIT = 256


def describe(name: str, options: RuntimeOptions) -> str:
    ort = import_cuda_build()
    with closing(_cuda(ort, options)) as cuda:
        return f"{ort.__version__} on {cuda.gpu}"


def open_backend(name: str, bundle: Bundle, options: RuntimeOptions) -> Backend:
    ort = import_cuda_build()
    cuda = _cuda(ort, options)
    try:
        variants = bundle.variants("cuda", options.precision, FASTEST)
        if not variants:
            raise BackendError(f"it runs {' and '.join(FASTEST)} only: for int8 use TensorRT")
        runner = OnnxRuntimeRunner(ort, options.gpu, variants[0].precision)
    except BaseException:
        cuda.close()
        raise
    return open_pipeline(name, cuda, runner, bundle, variants[0], options)


def _cuda(ort: Any, options: RuntimeOptions) -> Cuda:
    built_for_13 = str(getattr(ort, "cuda_version", "")).startswith("13.")
    # ONNX Runtime works in the primary context, whatever PyCUDA has made current.
    return open_cuda(options.gpu, "cuda-bindings", "gpu" if built_for_13 else None)


class OnnxRuntimeRunner:
    capturable = False

    def __init__(self, ort: Any, gpu: int, precision: str) -> None:
        self.ort, self.gpu, self.precision = ort, gpu, precision
        self.versions = {"onnxruntime": ort.__version__}
        with redirect_stdout(io.StringIO()) as printed:
            ort.preload_dlls()
        if printed.getvalue():
            log.debug("ONNX Runtime: %s", printed.getvalue().strip())
        # A graph has a session for each batch size, since cuDNN plans again when a shape changes.
        self._sessions: dict[tuple[Graph, int], Any] = {}
        self._bindings: list[Any] = []
        self._runs = Counter[tuple[Graph, int]]()
        self._waiting, self._queued = ort.RunOptions(), ort.RunOptions()
        self._queued.add_run_config_entry("disable_synchronize_execution_providers", "1")

    def load(self, graph: Graph) -> int:
        """A session keeps scratch memory of its own."""
        return 0

    def bind(
        self,
        graph: Graph,
        inputs: Mapping[str, Buffer],
        outputs: Mapping[str, Buffer],
        scratch: Buffer,
        stream: int,
    ) -> Callable[[], None]:
        # Only our own lists hold a session, and never a traceback, so `unload` really destroys it.
        key = graph, stream
        if key not in self._sessions:
            self._sessions[key] = self._session(graph, stream)
        if CUDA_PROVIDER not in self._sessions[key].get_providers():
            raise BackendError(
                "ONNX Runtime dropped to the CPU: install the CUDA and cuDNN libraries that "
                f"onnxruntime-gpu {self.ort.__version__} needs, or use --device cpu"
            )
        binding = self._sessions[key].io_binding()
        for bind, buffers in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
            for name, buffer in buffers.items():
                bind(name, "cuda", self.gpu, buffer.dtype, buffer.shape, buffer.address)
        self._bindings.append(binding)
        return partial(self._run, key, len(self._bindings) - 1)

    def _run(self, key: tuple[Graph, int], index: int) -> None:
        self._runs[key] += 1
        options = self._queued if self._runs[key] % RUNS_PER_WAIT else self._waiting
        try:
            self._sessions[key].run_with_iobinding(self._bindings[index], options)
        except Exception as error:
            cause = error.with_traceback(None)
            raise BackendError(f"ONNX Runtime failed in {key[0]}: {first_line(error)}") from cause

    def _session(self, graph: Graph, stream: int) -> Any:
        options = self.ort.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        # Turning TF32 off also keeps FP16 convolutions off the Tensor Cores. A head has none, and
        # its neighbour search needs true FP32 in every precision.
        tensor_cores = self.precision == "fp16" and graph.kind == "encoder"
        settings = {
            "device_id": str(self.gpu),
            "user_compute_stream": str(stream),
            "prefer_nhwc": "1",
            "use_tf32": str(int(tensor_cores)),
            "arena_extend_strategy": "kSameAsRequested",
        }
        try:
            return self.ort.InferenceSession(
                graph.path, options, providers=[(CUDA_PROVIDER, settings)], enable_fallback=False
            )
        except Exception as error:
            raise BackendError(f"ONNX Runtime cannot load {graph}: {first_line(error)}") from error

    def accept(self) -> None:
        """It caches nothing between processes."""

    def reject(self) -> bool:
        return False

    def unload(self) -> None:
        self._bindings.clear()
        self._sessions.clear()
