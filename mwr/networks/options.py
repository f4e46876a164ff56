"""What training and export can be told of the networks. Reading it needs no PyTorch."""

from dataclasses import dataclass
from typing import Any, Protocol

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
