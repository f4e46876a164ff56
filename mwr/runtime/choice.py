"""Which backend runs a bundle: the one asked for, or the fastest that works."""

import logging
import re
from dataclasses import dataclass

from mwr.errors import BackendError, InputError, MissingExtraError
from mwr.files import PathLike
from mwr.runtime import cpu
from mwr.runtime.backend import Backend
from mwr.runtime.bundle import Array, Bundle
from mwr.runtime.gpu.cuda import LAYERS

log = logging.getLogger(__name__)

BACKENDS = ("tensorrt", "tensorrt-rtx", "onnxruntime")
MAX_BATCH = 1024


@dataclass(frozen=True)
class Request:
    device: str = "auto"
    backend: str = "auto"
    precision: str = "auto"
    max_batch: int = 64
    threads: int | None = None
    cache_dir: PathLike | None = None
    cuda_layer: str = "auto"

    def __post_init__(self) -> None:
        if not re.fullmatch(r"auto|cpu|cuda(:\d{1,4})?", self.device):
            raise InputError(f"the device is auto, cpu, cuda or cuda:N, not '{self.device}'")
        for what, value, known in (
            ("backend", self.backend, BACKENDS),
            ("CUDA layer", self.cuda_layer, LAYERS),
        ):
            if value not in ("auto", *known):
                raise InputError(f"the {what} is auto, {', '.join(known)}, not '{value}'")
        if not 1 <= self.max_batch <= MAX_BATCH:
            raise InputError(f"a batch holds 1 to {MAX_BATCH} images, not {self.max_batch}")
        if self.threads is not None and self.threads < 1:
            raise InputError(f"threads must be at least 1, not {self.threads}")
        if self.device == "cpu" and self.backend.startswith("tensorrt"):
            raise InputError(f"{self.backend} needs a GPU: on the CPU use --backend onnxruntime")

    @property
    def gpu(self) -> int:
        return int(self.device.partition(":")[2] or 0)

    def candidates(self) -> list[tuple[str, str]]:
        """Each (backend, kind of device) that the request allows, the fastest first."""
        return [
            (backend, device)
            for backend, device in [*((name, "cuda") for name in BACKENDS), ("onnxruntime", "cpu")]
            if self.backend in ("auto", backend) and self.device.split(":")[0] in ("auto", device)
        ]


def open_backend(bundle: Bundle, request: Request) -> tuple[Backend, Array]:
    """The backend, and the rank of each reference."""
    bundle.check_precision(request.precision)
    reasons = []
    for name, device in request.candidates():
        try:
            backend, ranks = _open(bundle, request, name, device)
        except (BackendError, MissingExtraError) as error:
            reasons.append(f"{name} on {device}: {error}")
            # A missing package or GPU is ordinary. A backend that is there and fails is news.
            absent = isinstance(error, MissingExtraError) or getattr(error, "no_gpu", False)
            if (name, device) != request.candidates()[-1]:
                log.log(
                    logging.DEBUG if absent else logging.WARNING, "Passing over %s", reasons[-1]
                )
        else:
            log.info("Running %s", backend.setup)
            return backend, ranks
    if len(reasons) == 1:
        raise BackendError(reasons[0])
    raise BackendError("\n  ".join([f"no backend works for --device {request.device}:", *reasons]))


def _open(bundle: Bundle, request: Request, name: str, device: str) -> tuple[Backend, Array]:
    if device == "cuda":
        from mwr.runtime.gpu.opening import open_gpu

        return open_gpu(bundle, request, name)
    variant = bundle.variants("cpu", request.precision, cpu.FASTEST)[0]
    arrays = bundle.arrays(variant)
    return cpu.CpuBackend(bundle, variant, arrays, request.threads), arrays["ranks"]
