"""What the predictor asks of a backend. A backend fills tables, and knows nothing of the walk."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from mwr.bundle.manifest import Variant
from mwr.data.images.loading import Pixels
from mwr.errors import BackendError
from mwr.faces.looks import Detector
from mwr.method.arrays import Array, Arrays
from mwr.runtime.device_frames import DeviceArray, DeviceFrame

Batch = Pixels | Sequence[Pixels | DeviceFrame]
Rows = Sequence[int] | Array
Part = Literal["encoder", "head"]


class NoGpuError(BackendError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"no usable GPU ({cause}): check nvidia-smi, or use --device cpu")


class NoGainError(BackendError):
    """A backend that `auto` passes over, since the next is as fast here."""


def not_finite() -> BackendError:
    return BackendError("the model gave a value that is not finite: use --precision fp32")


@dataclass(frozen=True)
class Setup:
    """What runs a `Predictor`'s bundle. `model.setup` is one."""

    backend: str
    device: str
    precision: str
    hardware: str
    """The name of the processor or of the GPU."""
    versions: dict[str, str]
    """Of the libraries in use."""

    def __str__(self) -> str:
        return f"{self.backend} on {self.device} ({self.hardware}), {self.precision}"


class LoadedBatch(Protocol):
    """Images on the device. Each call is one round: some encoders, and then their heads.

    A round's arrays may lie in the backend's own buffers. Copy from them before the next round.
    """

    count: int

    @property
    def features(self) -> Array:
        """The global encoder's. They and the neighbours last from `start` to the batch's end."""

    def start(self) -> tuple[Array, Mapping[int, Array]]:
        """Each image's neighbours and global table, and any other tables that come free."""

    def score(self, wanted: Mapping[int, Rows]) -> Mapping[int, Array]:
        """The tables of local regressors that `start` left out, each for those rows."""


class Backend(Protocol):
    """Ready for any batch from the moment it opens, and safe to call from several threads."""

    setup: Setup
    variant: Variant
    arrays: Arrays
    """The variant's references, as `Bundle.arrays` reads them."""
    max_batch: int
    """What was asked for, or less if the larger sizes did not load."""

    def load(self, images: Batch) -> AbstractContextManager[LoadedBatch]: ...

    def embed(self, images: Batch) -> list[Array]:
        """The features from each encoder."""

    def run_heads(self, encoder: int, features: Array) -> dict[int, Array]:
        """The table of each head on that encoder, and with the global one `probe.NEIGHBOURS`."""

    def frames(self, array: DeviceArray, copy: bool) -> list[DeviceFrame]:
        """Accept another library's frames, after the work that this thread has queued on them.

        With `copy`, that library may overwrite them as soon as this returns.
        """

    def detector(self, file: Path) -> Detector | None:
        """Its own way to look for faces with that YuNet, and to cut them out. None is the CPU's."""

    def input_buffer(self, count: int) -> Pixels:
        """Memory for that many prepared images, from which a batch loads fastest."""

    def run_bare(self, part: Part, counts: Mapping[int, int]) -> None:
        """For benchmarks: one part of a round, for so many images of each regressor.

        The inputs are whatever is in place, and the results are dropped.
        """

    def device_memory(self) -> int | None:
        """Bytes of device memory taken since the backend opened, by any process."""

    def close(self) -> None: ...
