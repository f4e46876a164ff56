"""The faces in each frame of a video, for a fraction of the cost of searching every frame.

The whole frame is searched now and then, and between those only the places of known faces.
"""

from collections.abc import Sequence

import numpy as np

from mwr.data.images.pictures import Picture
from mwr.data.video.reading import Frame
from mwr.faces.detection import FaceFinder
from mwr.faces.looks import Detection, others

SEARCH_EVERY = 15
# Frames this many seconds apart are searched each, since much can happen between them.
_LONG_GAP = 0.45
# The mean change of a pixel's level, from which a frame begins a new scene.
_CUT = 32


class Follower:
    def __init__(self, finder: FaceFinder) -> None:
        self._finder, self._known, self._turn = finder, list[Detection](), 0
        self._unsearched, self._time, self._sketch = SEARCH_EVERY, 0.0, np.zeros(0)
        self._size = 0, 0

    def follow(self, frames: Sequence[Frame]) -> list[tuple[list[Detection], bool]]:
        """The faces of each of the next frames, and whether it begins a new scene.

        The last of several is always searched whole. A new face is followed back from there, so
        it is found from where it came in.
        """
        results: list[tuple[list[Detection], bool]] = []
        for frame in frames:
            cut = self._is_cut(frame.picture)
            resized, self._size = frame.picture.size != self._size, frame.picture.size
            found = [] if cut or resized else self._finder.near(frame.picture, self._known)
            self._unsearched += 1
            gap, self._time = frame.time - self._time, frame.time
            lost = len(found) < len(self._known)
            due = self._unsearched >= SEARCH_EVERY or (results and frame is frames[-1])
            if cut or resized or lost or due or gap > _LONG_GAP:
                everyone = self._finder.search(frame.picture, self._turn)
                self._turn, self._unsearched = everyone[0].turn if everyone else self._turn, 0
                if not cut:
                    self._go_back(others(everyone, found), frames, results)
                found = everyone + others(found, everyone)
            results.append((found, cut))
            self._known = found
        return results

    def _go_back(
        self,
        new: list[Detection],
        frames: Sequence[Frame],
        results: list[tuple[list[Detection], bool]],
    ) -> None:
        for frame, (found, cut) in reversed(list(zip(frames, results, strict=False))):
            if frame.picture.size != self._size:
                return
            new = others(self._finder.near(frame.picture, new), found)
            found += new
            if cut or not new:
                return

    def _is_cut(self, picture: Picture) -> bool:
        before = self._sketch
        self._sketch = picture.sketch().astype(float)
        return not before.size or float(np.abs(self._sketch - before).mean()) > _CUT
