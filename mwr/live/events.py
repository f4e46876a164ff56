"""What a `Watcher` tells."""

from dataclasses import dataclass
from typing import Any

from mwr.method.units import Rank

_OWN_FIELDS = {
    "up": (),
    "down": ("cause",),
    "arrived": ("track", "box"),
    "decided": ("track", "decision", "at_least", "rank", "model", "frames", "doubt"),
    "left": ("track", "rank", "start", "end", "frames", "doubt"),
}


@dataclass(frozen=True, kw_only=True)
class Event:
    """One thing that happened at a source. Read a field as `event.track` or `event["track"]`."""

    event: str
    """`up` or `down` for a source, and `arrived`, `decided` or `left` for a person."""
    source: str
    """Its name: by default the path or the address, without any password."""
    time: float
    """In seconds from a file's first frame, or from when a live source was added."""
    clock: str | None = None
    """From a live source: the date and time in UTC, as in ISO 8601."""
    cause: str | None = None
    """Why a source is down."""
    track: int | None = None
    """The person's number. Each source counts from 0."""
    box: tuple[int, int, int, int] | None = None
    """The x, y, width and height of their face as they arrived."""
    decision: str | None = None
    """`accept`, `reject` or `unsure`."""
    at_least: dict[str, float | None] | None = None
    """The chance that was decided on, by its threshold. It is None where there is a `doubt`."""
    rank: Rank | None = None
    """By the model that decided. In `left` it is the first model's, from the whole track."""
    model: str | None = None
    """The bundle that had the last word."""
    start: float | None = None
    """The time of their first frame."""
    end: float | None = None
    """The time of their last."""
    frames: int | None = None
    """In how many frames they have been so far."""
    doubt: str | None = None
    """Why there is no chance: a `Prediction`'s doubt, `brief` if they had too few clear views to be
    accepted, or `late` if the second model missed the deadline.
    """

    def __getitem__(self, name: str) -> Any:
        return self.as_dict()[name]

    def as_dict(self) -> dict[str, Any]:
        """The fields of its kind, ready for JSON."""
        names = "event", "source", "time", *["clock"] * bool(self.clock), *_OWN_FIELDS[self.event]
        return {name: getattr(self, name) for name in names}
