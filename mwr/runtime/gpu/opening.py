"""Put a GPU backend together from a CUDA layer and a runner."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from mwr.errors import BackendError, MissingExtraError
from mwr.runtime.backend import Backend, Setup
from mwr.runtime.bundle import Array, Bundle
from mwr.runtime.gpu import engines, onnxruntime
from mwr.runtime.gpu.cuda import Cuda, open_cuda
from mwr.runtime.gpu.pipeline import GpuBackend
from mwr.runtime.gpu.runner import Runner
from mwr.runtime.gpu.tensorrt import TensorRtRunner

if TYPE_CHECKING:
    from mwr.runtime.choice import Request


def require_installed(backend: str) -> None:
    """Without importing TensorRT, which is slow and is wasted where there is no GPU."""
    if backend == "onnxruntime":
        onnxruntime.cuda_build()
    elif not find_spec(backend.replace("-", "_")):
        raise MissingExtraError(f"it is not installed: install mwr-deploy[{backend}]")


def cuda_for(backend: str, request: "Request") -> Cuda:
    require_installed(backend)
    # ONNX Runtime works in the primary context, whatever PyCUDA has made current.
    return open_cuda(
        request.gpu, "cuda-bindings" if backend == "onnxruntime" else request.cuda_layer
    )


def open_gpu(bundle: Bundle, request: "Request", backend: str) -> tuple[Backend, Array]:
    cuda = cuda_for(backend, request)
    try:
        runner: Runner
        fastest: tuple[str, ...]
        if backend == "onnxruntime":
            runner, fastest = (
                onnxruntime.OnnxRuntimeRunner(bundle, request.gpu),
                onnxruntime.FASTEST,
            )
        else:
            runner = TensorRtRunner(bundle, engines.Engines(backend, cuda, request.cache_dir))
            fastest = engines.FASTEST
        variants = bundle.variants("cuda", request.precision, fastest)
        if not variants:
            raise BackendError(f"it runs {' and '.join(fastest)} only: for int8 use TensorRT")
        variant = variants[0]
        for name in variant.files:
            bundle.file(name)
        arrays = bundle.arrays(variant)
    except BaseException:
        cuda.close()
        raise
    versions = runner.versions | cuda.versions
    setup = Setup(backend, f"cuda:{request.gpu}", variant.precision, cuda.gpu, versions)
    opened = GpuBackend(cuda, runner, bundle.manifest, variant, arrays, request.max_batch, setup)
    return opened, arrays["ranks"]
