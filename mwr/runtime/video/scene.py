"""One source's faces, from its frames to their tracks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from mwr.data.images.pictures import Picture, Region
from mwr.data.video.reading import Frame
from mwr.faces.detection import Face
from mwr.faces.following import Followed, Follower
from mwr.faces.impressions import Impression
from mwr.faces.looks import Detection
from mwr.faces.quality import Pose, clarity, pose_of, vote
from mwr.faces.tracking import Sighting, Track, Tracker
from mwr.runtime.crops import Cropper
from mwr.runtime.results.prediction import Prediction
from mwr.runtime.scheduling.call_guard import CallGuard

# Where only people are asked for, a face is followed at least this often, in seconds.
_FOLLOW_WITHIN = 0.19

RankFaces = Callable[[Sequence[Face]], list[tuple[Prediction, Impression]]]


@dataclass(eq=False)
class SeenFace:
    box: Region
    sighting: Sighting
    detection: Detection | None = None
    face: Face | None = None
    """It is cut out only if it is to be ranked."""
    prediction: Prediction | None = None


@dataclass(eq=False)
class SeenFrame:
    frame: Frame
    faces: list[SeenFace]
    ended: list[Track] = field(default_factory=list)
    """The tracks that ended before it."""


class Scene:
    """`find` and then `track` rank each face in each frame, and can run on two threads.

    With `only_people`, `find` does it all, and ranks a face only when that could tell something.
    """

    def __init__(
        self, cropper: Cropper, rank: RankFaces, calls: CallGuard, step: float, only_people: bool
    ) -> None:
        self._cropper, self._rank, self._calls = cropper, rank, calls
        with calls:
            self._finder = cropper.finder()
        self._follower = Follower(self._finder, _FOLLOW_WITHIN * only_people)
        self.tracker, self._only_people = Tracker(step), only_people
        self._before = list[Detection]()
        self._poses: dict[Detection, tuple[Region, Pose]] = {}

    def find(self, frames: Sequence[Frame]) -> list[SeenFrame]:
        if frames and frames[0].page:
            return list(map(self._page, frames))
        with self._calls, self._followed(frames) as followed:
            seen = [
                SeenFrame(*e) for e in zip(frames, map(self._faces, frames, followed), strict=True)
            ]
            if not self._only_people:
                self._cut([(f.picture, s.faces) for f, s in zip(followed, seen, strict=True)])
                return seen
            for each, own in zip(seen, followed, strict=True):
                among = [face.sighting for face in each.faces]
                fresh = [e for e in each.faces if e.detection not in self._before]
                asked = [e for e in fresh if self.tracker.needs_rank(e.sighting, among)]
                self._before = own.faces
                self._cut([(own.picture, asked)])
                self._add([each])
            return seen

    def track(self, seen: list[SeenFrame]) -> list[SeenFrame]:
        if not self._only_people or (seen and seen[0].frame.page):
            with self._calls:
                self._add(seen)
        return seen

    @contextmanager
    def _followed(self, frames: Sequence[Frame]) -> Iterator[list[Followed]]:
        with self._finder.detector.hold([each.picture for each in frames]) as held:
            pairs = zip(frames, held, strict=True)
            yield self._follower.follow([replace(frame, picture=own) for frame, own in pairs])

    def _page(self, frame: Frame) -> SeenFrame:
        """A page is a photo of its own."""
        with self._calls:
            faces = self._finder.faces(
                frame.picture, self._cropper.preprocessing, self._cropper.keep_crops
            )
        return SeenFrame(
            frame,
            [SeenFace(e.box, _sighting(frame, e.box, e.score, e.pose), face=e) for e in faces],
        )

    def _faces(self, frame: Frame, followed: Followed) -> list[SeenFace]:
        size = frame.picture.size
        if self._poses.keys() != set(followed.faces):
            admitted = self._finder.admitted(followed.faces, size)
            self._poses = {each: (box, pose_of(each, size)) for each, box in admitted}
        return [
            SeenFace(box, _sighting(frame, box, each.score, pose, each in followed.sudden), each)
            for each, (box, pose) in self._poses.items()
        ]

    def _cut(self, wanted: list[tuple[Picture, list[SeenFace]]]) -> None:
        if not (wanted := [each for each in wanted if each[1]]):
            return
        found = [(picture, [e.detection for e in own if e.detection]) for picture, own in wanted]
        made = self._finder.aligned(found, self._cropper.preprocessing)
        for (_, own), faces in zip(wanted, made, strict=True):
            for each, face in zip(own, faces, strict=True):
                each.face = face

    def _add(self, seen: list[SeenFrame]) -> None:
        cut = {each: each.face for frame in seen for each in frame.faces if each.face}
        for each, ranked in zip(cut, self._rank(list(cut.values())) if cut else [], strict=True):
            (each.prediction, each.sighting.own), each.face = ranked, None
        for frame in seen:
            ended = self.tracker.finish() if frame.frame.page else []
            sightings = [each.sighting for each in frame.faces]
            frame.ended = ended + self.tracker.add(frame.frame.time, sightings)


def _sighting(
    frame: Frame, box: Region, score: float, pose: Pose, sudden: bool = False
) -> Sighting:
    (x, y, width, height), size = box, frame.picture.size
    centre = complex(x + (width - size[0]) / 2, y + (height - size[1]) / 2) / size[1]
    length = max(width, height) / size[1]
    return Sighting(frame.time, centre, length, clarity(pose), vote(score, pose), sudden)
