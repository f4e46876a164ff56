"""Where a video's picture has changed, judged from a few of its pixels."""

import math

import numpy as np

from mwr.data.images.pictures import Picture, Region, Size
from mwr.faces.looks import Detection
from mwr.method.arrays import Array

_SMALL_FRAME, _MOST_REGIONS, _MARGIN = 500_000, 4, 32
# In levels of brightness: a change counts from the first above twice the picture's mean change,
# which is mostly noise, and always from the second.
_LEAST_CHANGE, _CLEAR_CHANGE = 5, 16
# A change from one frame to the next is sudden at this level, and this many times the last one.
_SUDDEN, _TIMES_THE_LAST = 8, 2.5


class Changes:
    """Each place is compared with how it was when it was last searched, so slow changes add up."""

    def __init__(self, size: Size) -> None:
        self.size, self._step = size, 4 if math.prod(size) < _SMALL_FRAME else 8
        self._sketches: list[Array] = []
        self._searched: Array | None = None

    def see(self, picture: Picture) -> None:
        sketch = picture.sketch(self._step)
        self._sketches = [] if sketch is None else [*self._sketches[-2:], sketch]

    def is_sudden(self, face: Detection) -> bool:
        """Whether that face's place has just changed at once, as if someone else is there."""
        import cv2

        if len(self._sketches) < 2:
            return False
        place = self._place(face)
        oldest, last, now = (self._sketches[at][place] for at in (0, -2, -1))
        change, before = (cv2.norm(last, each, cv2.NORM_L1) for each in (now, oldest))
        return change > max(_SUDDEN * now.size, _TIMES_THE_LAST * before)

    def to_search(self, also: list[Detection], whole: bool) -> list[Region]:
        """The regions that have changed, with the places of those faces. They count as searched."""
        import cv2

        everything = [(0, 0, *self.size)]
        if whole or self._searched is None or not self._sketches:
            self._searched = self._sketches[-1].copy() if self._sketches else None
            return everything
        change = cv2.blur(cv2.absdiff(now := self._sketches[-1], self._searched), (3, 3))
        changed = change > min(_LEAST_CHANGE + 2 * cv2.mean(change)[0], _CLEAR_CHANGE)
        for face in also:
            changed[self._place(face)] = True
        if not changed.any():
            return []
        # A part of a face may change alone, and its whole must be in the region.
        wide = cv2.dilate(changed.view(np.uint8), np.ones((2 * _MARGIN // self._step + 1,) * 2))
        boxes = cv2.connectedComponentsWithStats(wide)[2][1:, :4]
        if len(boxes) > _MOST_REGIONS or boxes[:, 2:].prod(1).sum() > wide.size / 2:
            boxes = np.array([cv2.boundingRect(wide)])
        regions = []
        for x, y, width, height in boxes.tolist():
            self._searched[y : y + height, x : x + width] = now[y : y + height, x : x + width]
            corners = np.minimum(
                np.array([x, y, x + width, y + height]) * self._step, self.size * 2
            )
            regions.append(tuple(corners.tolist()))
        return regions

    def _place(self, face: Detection) -> tuple[slice, slice]:
        least, most = (face.points[:2] / self._step).tolist()
        rows, columns = self._sketches[-1].shape
        top, left = (
            min(max(0, int(least.imag)), rows - 1),
            min(max(0, int(least.real)), columns - 1),
        )
        return slice(top, max(top, int(most.imag)) + 1), slice(left, max(left, int(most.real)) + 1)
