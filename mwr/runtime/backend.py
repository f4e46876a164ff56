"""What the predictor asks of a backend."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Protocol

from mwr.images import Pixels
from mwr.runtime.bundle import Array
from mwr.runtime.gpu.frames import DeviceFrame

Batch = Pixels | Sequence[Pixels] | Sequence[DeviceFrame]
Tables = dict[int, Array]
"""For each regressor, an estimate for each image and window."""


@dataclass(frozen=True)
class Setup:
    """What runs a bundle."""

    backend: str
    device: str
    precision: str
    hardware: str
    versions: dict[str, str]

    def __str__(self) -> str:
        return f"{self.backend} on {self.device} ({self.hardware}), {self.precision}"


@dataclass
class Meter:
    """Where the time goes. Stages that would overlap run one by one while they are metered."""

    seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    passes: list[dict[int, int]] = field(default_factory=list)
    """For each round of encoder passes, the number of images that each encoder ran on."""

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[name] += time.perf_counter() - start


_UNMETERED = nullcontext()


def timed(meter: Meter | None, stage: str) -> AbstractContextManager[None]:
    return meter.stage(stage) if meter else _UNMETERED


class Job(Protocol):
    """One batch on the device. Its results are the caller's to keep."""

    def start(self) -> tuple[Array, Tables]:
        """Each image's neighbours and global table, and any other tables that come free."""

    def score(self, wanted: Mapping[int, Sequence[int]]) -> Tables:
        """The tables of local regressors, each for the given rows of the batch."""


class Backend(Protocol):
    """Safe to call from several threads."""

    setup: Setup

    def stage(self, images: Batch, meter: Meter | None = None) -> AbstractContextManager[Job]: ...

    def warm_up(self) -> None:
        """Prepare now whatever a later batch could need."""

    def encode_only(self, counts: Mapping[int, int]) -> None:
        """Run each encoder on that many images that are already in place, for benchmarks."""

    def device_memory(self) -> int | None:
        """Bytes of device memory taken since the backend opened, by any process."""

    def close(self) -> None: ...
