"""Where and how to run a bundle, as the user asked."""

import re
from dataclasses import dataclass

from mwr.errors import InputError
from mwr.files import PathLike
from mwr.runtime.backends.registry import BACKENDS, CUDA_LAYERS, Entry, backend_names

MAX_BATCH = 1024


@dataclass(frozen=True)
class RuntimeOptions:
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
            ("backend", self.backend, backend_names()),
            ("CUDA layer", self.cuda_layer, CUDA_LAYERS),
        ):
            if value not in ("auto", *known):
                raise InputError(f"the {what} is auto, {', '.join(known)}, not '{value}'")
        if not 1 <= self.max_batch <= MAX_BATCH:
            raise InputError(f"a batch holds 1 to {MAX_BATCH} images, not {self.max_batch}")
        if self.threads is not None and self.threads < 1:
            raise InputError(f"threads must be at least 1, not {self.threads}")
        if not self.candidates():
            raise InputError(f"{self.backend} does not run on {self.device}: leave out --backend")

    @property
    def gpu(self) -> int:
        return int(self.device.partition(":")[2] or 0)

    def candidates(self) -> list[Entry]:
        """The backends that these options allow, the fastest first."""
        return [
            entry
            for entry in BACKENDS
            if self.backend in ("auto", entry.name)
            and self.device.partition(":")[0] in ("auto", entry.device)
        ]
