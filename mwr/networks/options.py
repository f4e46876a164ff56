"""What training and export can be told of the networks. Reading it needs no PyTorch."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

from mwr.machine import THREADS_DEFAULT, at_most_cores, usable_cores
from mwr.options import Options, option


class TorchModule(Protocol):
    """A `torch.nn.Module` that takes normalised float images of shape (N, 3, size, size), and
    returns a vector for each.
    """

    def state_dict(self) -> Any: ...


@dataclass(frozen=True)
class Selection(Options):
    """How each window's pair of references is picked."""

    gamma: str = option(
        "least", "Which pair to take, by its error.", choices=("least", "random", "greatest")
    )
    candidates: int = option(256, "Of a window with more pairs, this many are tried.", least=1)
    scorers: int = option(1024, "The most images that then score a pair.", least=1)
    seed: int = option(0, "Of those draws, and of --max-references.", least=0)


@dataclass(frozen=True)
class ThreadsOption(Options):
    threads: int | None = option(None, f"The most CPU threads. {THREADS_DEFAULT}", least=1)

    @contextmanager
    def limited(self) -> Iterator[None]:
        """The caller gets PyTorch's own count back afterwards. That follows `OMP_NUM_THREADS`."""
        with ExitStack() as stack:
            if torch := sys.modules.get("torch"):
                stack.callback(torch.set_num_threads, torch.get_num_threads())
            if self.threads:
                stack.enter_context(at_most_cores(self.threads))
                if torch:
                    torch.set_num_threads(usable_cores())
            yield
