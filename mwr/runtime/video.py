"""Rank a video. Decoding, finding faces and ranking overlap, and frames share a batch."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import zip_longest
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from PIL import Image

from mwr.bundle.manifest import Manifest
from mwr.data.pictures import Picture
from mwr.data.video import Frame, is_live, read_frames, shown_name
from mwr.errors import ImageError
from mwr.method.steadying import SteadyRank
from mwr.runtime.crops import Crop, Cropper
from mwr.runtime.extras import TrackChances
from mwr.runtime.prediction import Prediction
from mwr.runtime.prefetch import in_background

if TYPE_CHECKING:
    from mwr.faces.tracking import Track

# Frames go through in groups, of which four can be in memory.
_MOST_FRAMES, _MOST_PIXELS = 15, 16_000_000

RankCrops = Callable[[list[list[Crop]]], list[list[Prediction]]]
_Seen = tuple[Frame, list[Crop], list["Track"]]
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
    source: str, every: int, manifest: Manifest, cropper: Cropper, rank: RankCrops
) -> Iterator[RankedFrame]:
    frames, live = read_frames(source, every, manifest.preprocessing.bits), is_live(source)
    # From a live source only the newest frame is taken, and only when the last one is done.
    groups = in_background(([frame] for frame in frames) if live else in_groups(frames), drop=live)
    seen = _seen(groups, cropper)
    steady: WeakKeyDictionary[Track, tuple[SteadyRank, TrackChances]] = WeakKeyDictionary()
    try:
        with closing(groups), closing(seen if live else in_background(seen)) as ready:
            for group in ready:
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


def _seen(groups: Iterable[list[Frame]], cropper: Cropper) -> Generator[list[_Seen], None, None]:
    prepare = cropper.preprocessing
    if not cropper.finder:
        for group in groups:
            yield [(frame, [Crop(prepare(frame.picture.image()))], []) for frame in group]
        return
    from mwr.faces.following import Follower
    from mwr.faces.tracking import Tracker

    finder = cropper.finder()
    follower, tracker = Follower(finder), Tracker()
    for group in groups:
        seen: list[_Seen] = []
        followed = iter(follower.follow([frame for frame in group if not frame.page]))
        for frame in group:
            if frame.page:
                faces, cut = finder.faces(frame.picture, prepare, cropper.keep_crops), True
                tracker.tracks.clear()
            else:
                found, cut = next(followed)
                faces = finder.aligned(frame.picture, found, prepare)
            crops = [Crop(face.pixels, face) for face in faces]
            seen.append((frame, crops, tracker.assign(faces, frame.time, frame.picture.size, cut)))
        yield seen
