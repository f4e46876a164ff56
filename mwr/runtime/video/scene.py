"""One source's faces, from its frames to their tracks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from mwr.data.images.pictures import Picture, Region
from mwr.data.video.reading import Frame
from mwr.faces.detection import Face
from mwr.faces.following import Followed, Follower
from mwr.faces.impressions import Impression
from mwr.faces.looks import Detection
from mwr.faces.quality import Pose, clarity, pose_of, vote
from mwr.faces.tracking import Sighting, Tracker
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


class Scene:
    """`find` and then `track` rank each face in each frame, and can run on two threads.

    With `only_people`, `find` does it all, and ranks a face only when that could tell something.
    """

    def __init__(
        self,
        cropper: Cropper,
        rank: RankFaces,
        calls: CallGuard,
        step: float,
        only_people: bool,
        live: bool = False,
    ) -> None:
        self._cropper, self._rank, self._calls = cropper, rank, calls
        with calls:
            self._finder = cropper.finder()
        self._follower = Follower(self._finder, _FOLLOW_WITHIN * only_people, eager=live)
        self.tracker, self._only_people = Tracker(step), only_people
        self._before = list[Detection]()
        self._poses: dict[Detection, tuple[Region, Pose]] = {}

    def find(self, frames: Sequence[Frame]) -> list[SeenFrame]:
        if frames and frames[0].page:
            return list(map(self._page, frames))
        if self._only_people:
            return list(self.each(frames))
        with self._calls, self._followed(frames) as followed:
            faces = list(map(self._faces, frames, followed))
            self._cut([(each.picture, own) for each, own in zip(followed, faces, strict=True)])
        return list(map(SeenFrame, frames, faces))

    def each(self, frames: Sequence[Frame]) -> Iterator[SeenFrame]:
        """For only people: each frame, as soon as the tracker has taken it."""
        with self._calls, self._followed(frames) as followed:
            for frame, own in zip(frames, followed, strict=True):
                seen = SeenFrame(frame, self._faces(frame, own))
                among = [face.sighting for face in seen.faces]
                fresh = [each for each in seen.faces if each.detection not in self._before]
                asked = [each for each in fresh if self.tracker.needs_rank(each.sighting, among)]
                self._before = own.faces
                self._cut([(own.picture, asked)])
                self._add([seen])
                yield seen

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
            if frame.frame.page:
                self.tracker.finish()
            self.tracker.add(frame.frame.time, [each.sighting for each in frame.faces])


def _sighting(
    frame: Frame, box: Region, score: float, pose: Pose, sudden: bool = False
) -> Sighting:
    (x, y, width, height), size = box, frame.picture.size
    centre = complex(x + (width - size[0]) / 2, y + (height - size[1]) / 2) / size[1]
    length = max(width, height) / size[1]
    return Sighting(frame.time, centre, length, clarity(pose), vote(score, pose), sudden)
