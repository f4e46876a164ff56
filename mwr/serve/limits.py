"""How much a server takes."""

from dataclasses import dataclass

from mwr.errors import InputError
from mwr.runtime.batcher import MAX_PIXELS, MAX_QUEUE


@dataclass(frozen=True)
class Limits:
    max_body: int = 32_000_000
    max_pixels: int = MAX_PIXELS
    max_queue: int = MAX_QUEUE
    timeout: float = 30.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not value > 0:
                raise InputError(f"--{name.replace('_', '-')} must be above 0, not {value}")
