"""`build`: TensorRT engines, ahead of first use."""

from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from mwr.errors import BackendError, InputError, MissingExtraError
from mwr.files import PathLike
from mwr.progress import progress
from mwr.runtime.bundle import Bundle
from mwr.runtime.choice import Request
from mwr.runtime.gpu.cuda import NoGpuError
from mwr.runtime.gpu.engines import FASTEST, Engines
from mwr.runtime.gpu.opening import cuda_for, open_gpu, require_installed
from mwr.runtime.gpu.sizes import engine_sizes


@dataclass(frozen=True)
class Built:
    backend: str
    target: str
    engines: list[Path]
    new: int
    """How many of them were not in the cache."""
    probed: bool
    """Whether a GPU was there to run them on the bundle's probe."""

    def __str__(self) -> str:
        check = "Each reproduced the probe" if self.probed else "No GPU here: first use probes them"
        return (
            f"Built {self.new} engines with {self.backend} for {self.target}, and found "
            f"{len(self.engines) - self.new} cached, in {self.engines[0].parent}\n{check}."
        )


def build(
    bundle: PathLike,
    device: str = "auto",
    *,
    backend: str = "auto",
    precision: str = "auto",
    max_batch: int = 64,
    cache_dir: PathLike | None = None,
    cuda_layer: str = "auto",
) -> Built:
    """Every graph at every batch size, in one precision or with "auto" in all."""
    if device == "cpu" or backend == "onnxruntime":
        raise InputError("engines are for TensorRT on a GPU: ONNX Runtime needs no build")
    request = Request(device, backend, precision, max_batch, None, cache_dir, cuda_layer)
    source, reasons = Bundle(bundle), []
    source.check_precision(precision)
    source.verify()
    for name, _ in request.candidates():
        if name != "onnxruntime":
            try:
                return _build(source, request, name)
            except (BackendError, MissingExtraError) as error:
                reasons.append(f"{name}: {error}")
    raise BackendError("\n  ".join(["no engines could be built:", *reasons]))


def _build(bundle: Bundle, request: Request, backend: str) -> Built:
    require_installed(backend)
    variants = bundle.variants("cuda", request.precision, FASTEST)
    graphs = dict.fromkeys(name for each in variants for name in (*each.encoders, *each.heads))
    jobs = [(name, size) for name in graphs for size in engine_sizes(request.max_batch)]
    paths, new, cuda = [], 0, None
    with ExitStack() as stack:
        try:
            cuda = cuda_for(backend, request)
            stack.callback(cuda.close)
            stack.enter_context(cuda.current())
        except (NoGpuError, MissingExtraError):
            if backend != "tensorrt-rtx" or request.device != "auto":
                raise
        engines = Engines(backend, cuda, request.cache_dir)
        for name, size in progress(jobs, "engines"):
            paths.append(engines.path(bundle.manifest.checksums[name], size))
            if engines.read(paths[-1]) is None:
                engines.write(paths[-1], engines.build(bundle.file(name), size))
                new += 1
    for variant in variants if cuda else []:
        opened, _ = open_gpu(bundle, replace(request, precision=variant.precision), backend)
        with closing(opened):
            opened.warm_up()
    return Built(backend, engines.target, paths, new, cuda is not None)
