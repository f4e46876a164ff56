"""Run a bundle's graphs on ONNX Runtime's CUDA provider, bound to the pipeline's buffers."""

from collections.abc import Callable, Mapping
from typing import Any

from mwr.errors import BackendError, MissingExtraError, first_line, require
from mwr.runtime.bundle import Bundle
from mwr.runtime.gpu.runner import Buffer

# Its CUDA provider has no INT8 convolution.
FASTEST = ("fp16", "fp32")
_PROVIDER = "CUDAExecutionProvider"


def cuda_build() -> Any:
    """The onnxruntime module, if it is the build for CUDA."""
    ort = require("onnxruntime", "gpu")
    if _PROVIDER not in ort.get_available_providers():
        raise MissingExtraError(
            "this onnxruntime is the CPU build: uninstall it and install mwr-deploy[gpu]"
        )
    return ort


class OnnxRuntimeRunner:
    recordable = False

    def __init__(self, bundle: Bundle, gpu: int) -> None:
        self.bundle, self.gpu, self.ort = bundle, gpu, cuda_build()
        self.ort.preload_dlls()
        self.versions = {"onnxruntime": self.ort.__version__}
        self._sessions: dict[str, Any] = {}
        self._queued = self.ort.RunOptions()
        self._queued.add_run_config_entry("disable_synchronize_execution_providers", "1")

    def bind(
        self, graph: str, inputs: Mapping[str, Buffer], outputs: Mapping[str, Buffer], stream: int
    ) -> Callable[[], None]:
        if graph not in self._sessions:
            self._sessions[graph] = self._session(graph, stream)
        session = self._sessions[graph]
        binding = session.io_binding()
        for bind, buffers in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
            for name, buffer in buffers.items():
                bind(name, "cuda", self.gpu, buffer.dtype, buffer.shape, buffer.address)

        def run() -> None:
            try:
                session.run_with_iobinding(binding, self._queued)
            except Exception as error:
                raise BackendError(
                    f"ONNX Runtime failed in {graph}: {first_line(error)}"
                ) from error

        return run

    def _session(self, graph: str, stream: int) -> Any:
        path, options = self.bundle.file(graph), self.ort.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        settings = {
            "device_id": str(self.gpu),
            "user_compute_stream": str(stream),
            "prefer_nhwc": "1",
            "use_tf32": "0",
        }
        try:
            session = self.ort.InferenceSession(
                path, options, providers=[(_PROVIDER, settings)], enable_fallback=False
            )
        except Exception as error:
            raise BackendError(f"ONNX Runtime cannot load {graph}: {first_line(error)}") from error
        if _PROVIDER not in session.get_providers():
            raise BackendError(
                "ONNX Runtime dropped to the CPU: install the CUDA and cuDNN libraries that "
                f"onnxruntime-gpu {self.ort.__version__} needs, or use --device cpu"
            )
        return session

    def accept(self) -> None:
        """It caches nothing between processes."""

    def reject(self) -> bool:
        return False

    def close(self) -> None:
        self._sessions.clear()
