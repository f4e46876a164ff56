"""The result for one image or one face."""

from dataclasses import asdict, dataclass
from typing import Any

from mwr.walk import Step


@dataclass(slots=True)
class Prediction:
    rank: int
    value: float
    """The last estimate before rounding."""
    initial_rank: int
    """The mean rank of the nearest references, where the walk starts."""
    global_rank: int
    converged: bool
    """False where the last stage ran to its limit of steps."""
    label: str | None = None
    interval: tuple[int, int] | None = None
    """The least and the greatest plausible rank."""
    box: tuple[int, int, int, int] | None = None
    """A face's x, y, width and height in the upright image."""
    trace: list[Step] | None = None
    neighbours: list[int] | None = None
    """With a trace: the places of the nearest references in the bundle."""

    def as_dict(self) -> dict[str, Any]:
        """The fields that apply, ready for JSON."""
        return {name: value for name, value in asdict(self).items() if value is not None}
