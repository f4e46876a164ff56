"""The faces in each frame of a video, for a fraction of the cost of searching every frame.

Known faces are followed by close looks. New ones are searched for where the picture has changed.
All times are the video's own, in seconds.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from mwr.data.images.pictures import Picture
from mwr.data.video.reading import Frame
from mwr.faces.changes import Changes
from mwr.faces.detection import FaceFinder
from mwr.faces.looks import Detection, distinct, others

SEARCH_WITHIN, SEARCH_WITHIN_FRAMES = 0.5, 15
"""A change is searched this soon. Frames count too, since an app's may come all at once."""
# The whole picture is searched this often, and the place of a lost face for this long.
_WHOLE_EVERY, _LOST_FOR = 10.0, 2.0


@dataclass(eq=False)
class Followed:
    picture: Picture
    faces: list[Detection]
    looked: bool = True
    """If not, the faces are those of the frame before."""
    sudden: list[Detection] = field(default_factory=list)
    """The faces whose place has just changed at once."""


class Follower:
    """With `seconds` it looks at known faces only that often, and when one suddenly changes.

    An `eager` one searches as often while it knows no face, so that a live source's comes soon.
    """

    def __init__(self, finder: FaceFinder, seconds: float = 0, eager: bool = False) -> None:
        self._finder, self._seconds, self._eager, self._turn = finder, seconds, eager, 0
        self._changes, self._known = Changes((0, 0)), list[Detection]()
        self._lost: dict[Detection, float] = {}
        self._time = self._looked = self._searched = self._searched_whole = -math.inf
        self._unsearched = 0

    def follow(self, frames: Sequence[Frame]) -> list[Followed]:
        """The faces of the next frames. The last of several is always searched, and a face that is
        new or lost is followed through the frames before, to where it came in or left.
        """
        results: list[Followed] = []
        for frame in frames:
            results.append(self._next(frame, results, bool(results) and frame is frames[-1]))
            self._known, self._time = results[-1].faces, frame.time
        return results

    def _next(self, frame: Frame, before: list[Followed], last: bool) -> Followed:
        picture, time = frame.picture, frame.time
        if picture.size != self._changes.size:
            self._changes, self._known, self._lost = Changes(picture.size), [], {}
            self._searched = self._searched_whole = -math.inf
        self._changes.see(picture)
        self._unsearched += 1
        sudden = list(filter(self._changes.is_sudden, self._known))
        next_time = 2 * time - self._time
        within = self._seconds if self._eager and not self._known else SEARCH_WITHIN
        due = last or next_time - self._searched > within
        due = due or self._unsearched >= SEARCH_WITHIN_FRAMES
        if not (sudden or last or next_time - self._looked > self._seconds):
            if not (due and (new := self._search(frame, self._known))):
                return Followed(picture, list(self._known), looked=False)
            found, due = self._finder.near(picture, self._known), False
        else:
            found, new = self._finder.near(picture, self._known), []
        if lost := self._known if len(found) < len(self._known) else []:
            self._lost |= dict.fromkeys(others(lost, found), time)
        new = others(new, found) or (self._search(frame, found) if due or lost else [])
        self._go_back(new, before)
        self._see_off(others(lost, found + new), before)
        self._looked, found = time, found + new
        return Followed(picture, found, sudden=[e for e in found if any(map(e.is_same, sudden))])

    def _search(self, frame: Frame, known: list[Detection]) -> list[Detection]:
        """The new faces. While nothing changes, a search stays due."""
        recent = [face for face, time in self._lost.items() if frame.time - time < _LOST_FOR]
        self._lost = {face: self._lost[face] for face in others(recent, known)}
        whole = frame.time - self._searched_whole >= _WHOLE_EVERY
        regions = self._changes.to_search(list(self._lost), whole)
        if regions:
            self._searched, self._unsearched = frame.time, 0
        if regions == [(0, 0, *frame.picture.size)]:
            self._searched_whole = frame.time
        search = partial(self._finder.search, frame.picture, self._turn)
        found = distinct(each for part in regions for each in search(part, known))
        self._turn = found[0].turn if found else self._turn
        return others(found, known)

    def _go_back(self, new: list[Detection], before: list[Followed]) -> None:
        for each in reversed(before):
            if not new or each.picture.size != self._changes.size:
                return
            new = others(self._finder.near(each.picture, new), each.faces)
            each.faces += new

    def _see_off(self, lost: list[Detection], before: list[Followed]) -> None:
        """Take them out of those frames that were not looked at, and in which they are gone."""
        for each in reversed(before):
            if not lost or each.looked:
                return
            still = self._finder.near(each.picture, lost)
            lost = others(lost, still)
            each.faces = [face for face in each.faces if face not in lost]
