"""Rank a video. Decoding, finding faces and ranking overlap, and frames share a batch."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from PIL import Image

from mwr.bundle.manifest import Manifest
from mwr.data.images import Pixels
from mwr.data.video import Frame, is_live, read_frames, shown_name
from mwr.errors import ImageError
from mwr.method.steadying import SteadyRank
from mwr.runtime.crops import Crop
from mwr.runtime.prediction import Prediction
from mwr.runtime.prefetch import in_background

if TYPE_CHECKING:
    from mwr.faces.detection import FaceFinder

# Frames go through in groups, of which four can be in memory.
_MOST_FRAMES, _MOST_PIXELS = 15, 16_000_000

Rank = Callable[[list[Pixels]], list[Prediction]]
_Seen = tuple[Frame, list[Crop], list[SteadyRank]]
"""A frame, what is to be ranked in it, and for faces the rank of each one's track."""


@dataclass(frozen=True)
class RankedFrame:
    """One frame of a video. Iterating over it gives its predictions."""

    frame: int
    """Its number, from 0. Frames that were skipped or dropped count too."""
    time: float
    """In seconds from the first frame."""
    image: Image.Image
    predictions: list[Prediction]
    """One for each face, the largest first, or one for the whole frame."""

    def __iter__(self) -> Iterator[Prediction]:
        return iter(self.predictions)

    def __len__(self) -> int:
        return len(self.predictions)


def rank_video(
    source: str, every: int, manifest: Manifest, finder: "FaceFinder | None", rank: Rank
) -> Iterator[RankedFrame]:
    frames, live = read_frames(source, every), is_live(source)
    # From a live source only the newest frame is taken, and only when the last one is done.
    groups = in_background(([frame] for frame in frames) if live else _groups(frames), drop=live)
    seen = _faces(groups, manifest, finder) if finder else _whole(groups, manifest)
    try:
        with closing(groups), closing(seen if live else in_background(seen)) as ready:
            for group in ready:
                yield from _ranked(group, rank)
    except ImageError as error:
        raise ImageError(f"{shown_name(source)}: {error}") from error


def _ranked(group: list[_Seen], rank: Rank) -> Iterator[RankedFrame]:
    results = iter(rank([crop.pixels for _, crops, _ in group for crop in crops]))
    for frame, crops, tracks in group:
        found = [crop.fill(next(results)) for crop in crops]
        for each in found:
            each.time = frame.time
        for each, steady in zip(found, tracks, strict=False):
            each.track_rank = steady.add(each.value, frame.time)
        yield RankedFrame(frame.number, frame.time, frame.image, found)


def _groups(frames: Iterable[Frame]) -> Iterator[list[Frame]]:
    """The first frame goes alone, so that its result comes at once."""
    group: list[Frame] = []
    try:
        for frame in frames:
            group.append(frame)
            room = _MOST_PIXELS // (frame.image.width * frame.image.height)
            if not frame.number or len(group) >= min(_MOST_FRAMES, room):
                yield group
                group = []
    except ImageError:
        yield group
        raise
    yield group


def _whole(groups: Iterable[list[Frame]], manifest: Manifest) -> Generator[list[_Seen], None, None]:
    for group in groups:
        yield [(frame, [Crop(manifest.preprocessing(frame.image))], []) for frame in group]


def _faces(
    groups: Iterable[list[Frame]], manifest: Manifest, finder: "FaceFinder"
) -> Generator[list[_Seen], None, None]:
    from mwr.faces.following import Follower
    from mwr.faces.tracking import Track, Tracker

    follower, tracker, prepare = Follower(finder), Tracker(), manifest.preprocessing
    steady: WeakKeyDictionary[Track, SteadyRank] = WeakKeyDictionary()
    for group in groups:
        seen: list[_Seen] = []
        for frame, (found, cut) in zip(group, follower.follow(group), strict=True):
            faces = list(finder.aligned(frame.image, found, prepare))
            tracks = tracker.assign(faces, frame.time, cut)
            crops = [Crop.of(f, prepare, t.number) for f, t in zip(faces, tracks, strict=True)]
            means = [
                steady.setdefault(track, SteadyRank(manifest.method, manifest.units, frame.time))
                for track in tracks
            ]
            seen.append((frame, crops, means))
        yield seen
