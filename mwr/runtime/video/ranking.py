"""Rank a video. Decoding, finding faces and ranking overlap, and frames share a batch."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

from mwr.data.video.live import is_live
from mwr.data.video.reading import Frame, read_frames, shown_name
from mwr.errors import ImageError
from mwr.faces.tracking import LONGEST_TRIAL_FRAMES, Track
from mwr.files import PathLike
from mwr.runtime.crops import Cropper
from mwr.runtime.ranker import Ranker
from mwr.runtime.results.chances import Extras
from mwr.runtime.scheduling.call_guard import CallGuard
from mwr.runtime.scheduling.prefetch import in_background
from mwr.runtime.video.frames import RankedFrame, in_groups
from mwr.runtime.video.people import People
from mwr.runtime.video.scene import Scene, SeenFrame

# A track's first frames wait this many seconds for it to show a face, which gives it its number.
_FOR_A_FACE = 0.5

Groups = Generator[Any, None, None]


@dataclass(frozen=True)
class VideoRanker:
    ranker: Ranker
    cropper: Cropper
    calls: CallGuard
    trace: bool
    extras: Extras
    only_people: bool = False
    """A frame then has predictions only for the faces that had to be ranked."""
    meet: Callable[[Track], None] | None = None
    """It is given the track of each face."""

    def of_source(
        self, source: PathLike, every: int, camera_cert: PathLike | None
    ) -> Iterator[RankedFrame]:
        name, bits = os.fspath(source), self.cropper.preprocessing.bits
        frames, live = read_frames(name, every, bits, camera_cert), is_live(name)
        # From a live source only the newest frame is taken, and only when the last one is done.
        groups = in_background(([each] for each in frames) if live else in_groups(frames), live)
        try:
            with closing(groups):
                yield from self._ranked(groups, overlap=not live and not self.only_people)
        except ImageError as error:
            raise ImageError(f"{shown_name(name)}: {error}") from error

    def of_frames(self, frames: Iterable[Frame]) -> Iterator[RankedFrame]:
        """All on the caller's thread."""
        return self._ranked(([each] for each in frames), overlap=False)

    def _ranked(self, groups: Iterable[list[Frame]], overlap: bool) -> Iterator[RankedFrame]:
        def stage(work: Callable[[list[Frame]], Any]) -> closing[Groups]:
            done = (work(each) for each in groups)
            return closing(in_background(done) if overlap else done)

        if not self.cropper.finds_faces:
            with stage(
                lambda all_: [(e, [self.cropper.resized(e.picture)]) for e in all_]
            ) as ready:
                for group in ready:
                    yield from self._whole(group)
            return
        rank = partial(self.ranker.impressions, trace=self.trace, extras=self.extras)
        people = People(self.ranker.reporter.manifest, self.extras)
        scene = Scene(self.cropper, rank, self.calls, people.step, self.only_people)
        with stage(scene.find) as ready:
            for seen in _settled((each for group in ready for each in scene.track(group)), scene):
                found = []
                for each in seen.faces:
                    if self.meet and each.sighting.track:
                        self.meet(each.sighting.track)
                    if each.prediction:
                        found.append(people.tracked(each.prediction, each.sighting))
                yield RankedFrame(seen.frame.number, seen.frame.time, seen.frame.picture, found)

    def _whole(self, group: list[tuple[Frame, Any]]) -> Iterator[RankedFrame]:
        with self.calls:
            ranked = self.ranker.predictions([crops for _, crops in group], self.trace, self.extras)
        for (frame, _), found in zip(group, ranked, strict=True):
            found[0].time = frame.time
            yield RankedFrame(frame.number, frame.time, frame.picture, found)


def _settled(frames: Iterable[SeenFrame], scene: Scene) -> Iterator[SeenFrame]:
    """Each frame, once it is known whose faces it has."""
    waiting = deque[SeenFrame]()

    def is_open(seen: SeenFrame) -> bool:
        now, tracks = waiting[-1].frame.time, [each.sighting.track for each in seen.faces]
        young = (e.number is None and now - e.start < _FOR_A_FACE for e in tracks if e)
        return None in tracks or (any(young) and len(waiting) < LONGEST_TRIAL_FRAMES)

    try:
        for frame in frames:
            waiting.append(frame)
            while waiting and not is_open(waiting[0]):
                yield waiting.popleft()
    except ImageError:
        scene.tracker.finish()
        yield from waiting
        raise
    scene.tracker.finish()
    yield from waiting
