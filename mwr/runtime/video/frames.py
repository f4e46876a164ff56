"""A video's frames: as an app gives them, in groups, and with their results."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Real
from time import monotonic
from typing import Any

from PIL import Image

from mwr.data.images.pictures import Picture
from mwr.data.video.clock import Clock
from mwr.data.video.reading import Frame
from mwr.errors import ImageError, InputError
from mwr.faces.following import SEARCH_WITHIN, SEARCH_WITHIN_FRAMES
from mwr.runtime.crops import Cropper
from mwr.runtime.inputs import Feeder
from mwr.runtime.results.prediction import Prediction

# Frames go through in groups, of which four can be in memory.
_MOST_PIXELS = 16_000_000
_SECONDS_IF_UNKNOWN = 0.001


@dataclass(frozen=True)
class RankedFrame:
    """One frame of a video. Iterating over it gives its predictions."""

    frame: int
    """Its number, from 0. Frames that were skipped or dropped count too."""
    time: float
    """In seconds from the first frame."""
    picture: Picture
    predictions: list[Prediction]
    """One for each face, the largest first, or one for the whole frame."""

    @property
    def image(self) -> Image.Image:
        """The frame in RGB. It is converted when you ask for it."""
        return self.picture.image()

    def __iter__(self) -> Iterator[Prediction]:
        return iter(self.predictions)

    def __len__(self) -> int:
        return len(self.predictions)


def in_groups(frames: Iterable[Frame]) -> Iterator[list[Frame]]:
    """A group ends where a search is due. The first frame goes alone, so its result comes soon."""
    group, start, before = list[Frame](), -math.inf, 0.0
    try:
        for frame in frames:
            group.append(frame)
            room = min(SEARCH_WITHIN_FRAMES, _MOST_PIXELS // math.prod(frame.picture.size))
            if len(group) >= room or 2 * frame.time - before - start > SEARCH_WITHIN:
                yield group
                group, start = [], frame.time
            before = frame.time
    except ImageError:
        yield group
        raise
    yield group


class Stamper:
    """Numbers and times the frames that an app gives."""

    def __init__(self) -> None:
        self._clock, self._count = Clock(_SECONDS_IF_UNKNOWN), 0

    def __call__(self, image: Any, seconds: float, cropper: Cropper) -> Frame:
        """The image is as a `Feeder` has taken it."""
        if not math.isfinite(seconds):
            raise InputError(f"frame {self._count}: its time is {seconds}")
        try:
            if isinstance(image, ImageError):
                raise image
            picture = cropper.picture(image)
        except ImageError as error:
            raise type(error)(f"frame {self._count}: {error}") from error
        self._count += 1
        return Frame(self._count - 1, round(self._clock.time(float(seconds)), 6), picture)


def from_app(frames: Any, feeder: Feeder, cropper: Cropper) -> Iterator[Frame]:
    """Each is copied, since a camera fills the same buffer again. Nothing is read ahead."""
    if isinstance(frames, Real | None):
        raise ImageError(f"a video is a name such as 'camera:0', or frames, and not {frames}")
    stamper, times = Stamper(), deque[Any]()

    def untimed() -> Iterator[Any]:
        for each in frames:
            timed = isinstance(each, tuple | list) and len(each) == 2 and isinstance(each[0], Real)
            times.append(each[0] if timed else monotonic())
            yield each[1] if timed else each

    several = isinstance(frames, Iterable) and not isinstance(
        frames, bytes | bytearray | memoryview
    )
    several = several and not hasattr(frames, "shape") and not hasattr(frames, "readline")
    for (image,) in feeder.chunks(untimed() if several else frames, 1):
        yield stamper(image, times.pop() if times else monotonic(), cropper)
