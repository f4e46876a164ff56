"""What a step is given: where its files go, and whether the card is real."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from mwr.errors import MissingExtraError
from mwr.runtime.backends.options import RuntimeOptions

ROOT = Path(__file__).parent.parent.parent
DATA = Path(os.environ.get("DATA") or ROOT.parent / "shared" / "data")


class SkippedError(Exception):
    """Something that a step needs is missing. That is no failure."""


def need(*modules: str) -> None:
    if missing := [name for name in modules if not find_spec(name)]:
        raise SkippedError(f"{missing[0]} is not installed")


def need_backend(backend: str) -> None:
    options = RuntimeOptions(device="cuda", backend=backend)
    try:
        options.candidates()[0].load().describe(backend, options)
    except MissingExtraError as error:
        raise SkippedError(str(error)) from error


@dataclass(frozen=True)
class Job:
    folder: Path
    rehearsal: bool

    @property
    def stand_ins(self) -> bool:
        """Whether the weights and the images are made up."""
        return self.rehearsal or not (DATA / "official").is_dir()

    @property
    def torch_device(self) -> str:
        """PyTorch needs real kernels, so a rehearsal runs it on the CPU."""
        return "cpu" if self.rehearsal else "cuda"

    @property
    def seconds(self) -> float:
        """For each timing."""
        return 0.05 if self.rehearsal else 1.0

    @property
    def batch(self) -> int:
        return 4 if self.rehearsal else 64

    @property
    def engines(self) -> Path:
        return self.folder / "engines"

    def bundle(self, name: str) -> Path:
        """Without the data a rehearsal downloads nothing, and `ages` stands in for the large."""
        if name == "small" or (name == "large" and self.rehearsal and not DATA.is_dir()):
            return ROOT / "models" / "ages.mwr"
        if name == "large":
            return Path("ages-large")
        if not (path := self.folder / f"{name}.mwr").exists():
            raise SkippedError(f"the step export-{name} has not passed")
        return path

    @contextmanager
    def card(self) -> Iterator[None]:
        """In a rehearsal, the strict driver is the GPU inside this block."""
        if not self.rehearsal:
            yield
            return
        from pytest import MonkeyPatch

        from tests.simulated_gpu.card import Card
        from tests.simulated_gpu.plugin import plugged_in

        with MonkeyPatch.context() as patches, plugged_in(Card(), patches):
            yield
