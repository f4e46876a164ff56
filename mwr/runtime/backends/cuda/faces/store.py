"""The pictures on the GPU. They share one tensor, in which each has room while it is held."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate

from PIL import Image

from mwr.data.images.loading import Pixels
from mwr.data.images.pictures import Layout, Photo, Picture, Region, Size


class Held:
    """A `Picture` with room in the store. Its bytes go there when they are first needed."""

    def __init__(self, picture: Picture, layout: Layout, start: int) -> None:
        self.picture, self.size, self.start, self._layout = picture, picture.size, start, layout
        self.channels = [(start + first, *rest) for first, *rest in layout.channels]
        self.stored = False

    def layout(self) -> Layout:
        return self._layout

    def part(self, region: Region, size: Size) -> Pixels:
        return self.picture.part(region, size)

    def sketch(self, step: int) -> Pixels | None:
        return self.picture.sketch(step)

    def image(self) -> Image.Image:
        return self.picture.image()


class Store:
    """Which room is taken. One stream does all the work, so room is free as soon as it is left."""

    def __init__(self, length: int) -> None:
        self._length, self._taken = length, list[range]()
        self._freed, self._first_in_line = threading.Condition(), threading.Lock()

    @contextmanager
    def hold(self, pictures: Sequence[Picture]) -> Iterator[list[Held]]:
        """All get their room at once, so that no two threads wait for each other."""
        layouts = [each.layout() for each in pictures]
        if sum(map(_length, layouts)) > self._length:
            layouts = [_reduced(each, self._length // len(pictures)) for each in pictures]
        *starts, length = accumulate(map(_length, layouts), initial=0)
        with self._first_in_line, self._freed:
            while (room := self._gap(length)) is None:
                self._freed.wait()
            self._taken.append(room)
        try:
            places = (room.start + each for each in starts)
            yield list(map(Held, pictures, layouts, places))
        finally:
            with self._freed:
                self._taken.remove(room)
                self._freed.notify()

    def _gap(self, length: int) -> range | None:
        start = 0
        for each in sorted(self._taken, key=lambda each: each.start):
            if each.start - start >= length:
                break
            start = max(start, each.stop)
        return range(start, start + length) if start + length <= self._length else None


def _length(layout: Layout) -> int:
    return sum(map(len, layout.blocks))


def _reduced(picture: Picture, most: int) -> Layout:
    """Made on the host. Looks and cuts still count in the picture's own pixels."""
    width, height = picture.size
    step = math.ceil(math.sqrt(3 * width * height / most))
    size = max(1, width // step), max(1, height // step)
    return Photo(picture.part((0, 0, width, height), size)).layout()
