"""From one source's frames to the events of its people."""

from collections.abc import Callable, Sequence
from typing import Any

from mwr.data.images.pictures import Picture
from mwr.data.video.reading import Frame
from mwr.errors import ImageError
from mwr.faces.tracking import Track
from mwr.live.deciding import Case
from mwr.live.models import Confirm, Model
from mwr.live.options import WatchOptions
from mwr.runtime.video.scene import SeenFace

# A deadline counts from the start of a track, but from no longer than this before it was a person.
_BEFORE_ARRIVAL = 1.0
TICK = 0.1
"""A live source's deadlines are looked at this often, and fall this much sooner."""

Tell = Callable[[str, float, dict[str, Any]], None]
"""It is given an event's kind, its time and its own fields."""


class Visits:
    """Each person arrives, is decided and leaves, once each and in that order."""

    def __init__(
        self, first: Model, options: WatchOptions, confirm: Confirm | None, tell: Tell, live: bool
    ) -> None:
        self._first, self._options, self._confirm = first, options, confirm
        self._tell, self._live, self._scene = tell, live, first.scene(live)
        self._present: dict[Track, None] = {}
        self._cases: dict[Track, Case] = {}
        self._unsettled: list[tuple[Picture, SeenFace]] = []
        self.time = 0.0

    def see(self, frames: Sequence[Frame]) -> None:
        if frames[0].page:
            raise ImageError("its pages are photos, and no video: use mwr predict")
        for seen in self._scene.each(frames):
            self.wait(seen.frame.time)
            self._unsettled += [(seen.frame.picture, e) for e in seen.faces if e.prediction]
            self._settle([each for each in seen.faces if each.sighting.track])
            self._decide(patient=not self._live)

    def wait(self, time: float) -> None:
        """Let time pass until then, and keep the deadlines on the way."""
        for due in sorted(each.due for each in self._cases.values() if each.due < time):
            self.time = max(self.time, due)
            self._decide(patient=not self._live)
        self.time = max(self.time, time)

    def tick(self, time: float) -> None:
        """No frame has come, but the second model may have answered."""
        self.wait(time)
        self._decide(patient=False)

    def end(self) -> None:
        """End every track."""
        self._scene.tracker.finish()
        self._settle([])
        self._decide(patient=True)

    def _settle(self, faces: list[SeenFace]) -> None:
        """Meet the faces whose tracks are known by now."""
        settled = [each for each in self._unsettled if each[1].sighting.track]
        self._unsettled = [each for each in self._unsettled if not each[1].sighting.track]
        for face in [*(face for _, face in settled), *faces]:
            track = face.sighting.track
            if track and track.number is not None and track not in self._present:
                self._arrive(track, face)
        for picture, face in settled:
            if face.sighting.track and (case := self._cases.get(face.sighting.track)):
                case.add(picture, face)

    def _arrive(self, track: Track, face: SeenFace) -> None:
        self._present[track] = None
        self._tell("arrived", self.time, {"track": track.number, "box": face.box})
        if self._options.at_least:
            due = max(track.start, self.time - _BEFORE_ARRIVAL) + self._options.deadline
            due -= TICK * self._live
            self._cases[track] = Case(track, self._first, self._options, self._confirm, due)

    def _decide(self, patient: bool) -> None:
        for track, case in list(self._cases.items()):
            if decided := case.decision(self.time, patient):
                del self._cases[track]
                outcome, opinion = decided
                chance = None if opinion.doubt else opinion.chance
                fields = {"decision": outcome, "at_least": {self._options.at_least: chance}}
                about = {"rank": opinion.rank, "model": opinion.model, "doubt": opinion.doubt}
                self._tell_of(track, "decided", fields | about)
        for track in [each for each in self._present if each.over and each not in self._cases]:
            del self._present[track]
            rank, doubt = self._first.people.rank(track.steady), track.past.mean.doubt
            span = {"start": round(track.start, 3), "end": round(track.end, 3)}
            self._tell_of(track, "left", span | {"rank": rank, "doubt": doubt})

    def _tell_of(self, track: Track, event: str, fields: dict[str, Any]) -> None:
        self._tell(event, self.time, {"track": track.number, "frames": track.frames, **fields})
