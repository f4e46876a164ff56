"""Where and how to run a bundle, as the user asked."""

from dataclasses import dataclass

from mwr.bundle.manifest import PRECISIONS
from mwr.errors import InputError
from mwr.files import PathLike
from mwr.machine import THREADS_DEFAULT, omp_threads
from mwr.options import DeviceOption, Options, option
from mwr.runtime.backends.registry import BACKENDS, CUDA_LAYERS, Entry, backend_names

MAX_BATCH = 1024


@dataclass(frozen=True)
class BatchOption(Options):
    max_batch: int = option(64, "The most images on the device at once.", least=1, most=MAX_BATCH)


@dataclass(frozen=True)
class RuntimeOptions(BatchOption, DeviceOption):
    """Where a bundle's networks run."""

    backend: str = option(
        "auto", "`auto` takes the fastest that works.", choices=lambda: ("auto", *backend_names())
    )
    precision: str = option(
        "auto", "`auto` takes the fastest that the bundle holds.", choices=("auto", *PRECISIONS)
    )
    threads: int | None = option(
        None, f"For decoding, and for the model on a CPU. {THREADS_DEFAULT}", least=1
    )
    cache_dir: PathLike | None = option(
        None, "For engines and downloaded models. Default: the user's cache folder.", "DIR"
    )
    cuda_layer: str = option("auto", "How TensorRT reaches CUDA.", choices=("auto", *CUDA_LAYERS))

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "threads", self.threads or omp_threads())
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
