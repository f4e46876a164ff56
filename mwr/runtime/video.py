"""Rank a video. Decoding, finding faces and ranking overlap, and frames share a batch."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import zip_longest
from weakref import WeakKeyDictionary

from PIL import Image

from mwr.bundle.manifest import Manifest
from mwr.data.images.pictures import Picture
from mwr.data.video.reading import Frame, is_live, shown_name
from mwr.errors import ImageError
from mwr.faces.following import Follower
from mwr.faces.tracking import Track, Tracker
from mwr.method.steadying import SteadyRank
from mwr.runtime.crops import Crop, Cropper
from mwr.runtime.results.chances import TrackChances
from mwr.runtime.results.prediction import Prediction
from mwr.runtime.scheduling.call_guard import CallGuard
from mwr.runtime.scheduling.prefetch import in_background

# Frames go through in groups, of which four can be in memory.
_MOST_FRAMES, _MOST_PIXELS = 15, 16_000_000

RankCrops = Callable[[list[list[Crop]]], list[list[Prediction]]]
_Seen = tuple[Frame, list[Crop], list[Track]]
"""A frame, what is to be ranked in it, and for faces each one's track."""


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


def rank_video(
    source: str,
    frames: Iterable[Frame],
    manifest: Manifest,
    cropper: Cropper,
    rank: RankCrops,
    calls: CallGuard,
) -> Iterator[RankedFrame]:
    live = is_live(source)
    # From a live source only the newest frame is taken, and only when the last one is done.
    groups = in_background(([frame] for frame in frames) if live else in_groups(frames), drop=live)
    seen = _seen(groups, cropper, calls)
    steady: WeakKeyDictionary[Track, tuple[SteadyRank, TrackChances]] = WeakKeyDictionary()
    try:
        with closing(groups), closing(seen if live else in_background(seen)) as ready:
            for group in ready:
                with calls:
                    ranked = rank([crops for _, crops, _ in group])
                for (frame, _, tracks), found in zip(group, ranked, strict=True):
                    for each, track in zip_longest(found, tracks):
                        each.time = frame.time
                        if track and track not in steady:
                            ranks = SteadyRank(manifest.method, manifest.units, frame.time)
                            steady[track] = ranks, TrackChances(manifest.scale_ranks)
                        if track:
                            each.track, (ranks, chances) = track.number, steady[track]
                            each.track_rank = ranks.add(each.value, frame.time)
                            chances.add(each)
                    yield RankedFrame(frame.number, frame.time, frame.picture, found)
    except ImageError as error:
        raise ImageError(f"{shown_name(source)}: {error}") from error


def in_groups(frames: Iterable[Frame]) -> Iterator[list[Frame]]:
    """The first frame goes alone, so that its result comes at once."""
    group: list[Frame] = []
    try:
        for frame in frames:
            group.append(frame)
            room = _MOST_PIXELS // math.prod(frame.picture.size)
            if not frame.number or len(group) >= min(_MOST_FRAMES, room):
                yield group
                group = []
    except ImageError:
        yield group
        raise
    yield group


def _seen(
    groups: Iterable[list[Frame]], cropper: Cropper, calls: CallGuard
) -> Generator[list[_Seen], None, None]:
    if not cropper.finds_faces:
        for group in groups:
            yield [(frame, [cropper.resized(frame.picture)], []) for frame in group]
        return
    with calls:
        finder, prepare = cropper.finder(), cropper.preprocessing
    follower, tracker = Follower(finder), Tracker()
    for group in groups:
        with calls:
            if group and group[0].page:
                cuts = [True] * len(group)
                faces = [finder.faces(each.picture, prepare, cropper.keep_crops) for each in group]
            else:
                with finder.detector.hold([each.picture for each in group]) as held:
                    followed = follower.follow(
                        [replace(f, picture=p) for f, p in zip(group, held, strict=True)]
                    )
                    cuts = [cut for _, cut in followed]
                    faces = finder.aligned(
                        [(p, found) for p, (found, _) in zip(held, followed, strict=True)], prepare
                    )
        seen: list[_Seen] = []
        for frame, own, cut in zip(group, faces, cuts, strict=True):
            if frame.page:
                tracker.tracks.clear()
            tracks = tracker.assign(own, frame.time, frame.picture, cut)
            seen.append((frame, [Crop(face.pixels, face) for face in own], tracks))
        yield seen
