"""`--summary`: one row for each track, in place of one for each face in each frame."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from mwr.batch.formats import Write
from mwr.batch.rows import Row
from mwr.bundle.manifest import Manifest
from mwr.data.video.live import is_live
from mwr.faces.tracking import Track
from mwr.runtime.results.chances import Extras
from mwr.runtime.results.prediction import withheld_as_none
from mwr.runtime.video.people import People

_OF_A_PHOTO = ("at_least", "probabilities", "most_likely", "unfamiliar", "doubt")


class Summariser:
    """An error's row passes as it is. Each face of a photo is a track of one frame."""

    def __init__(self, manifest: Manifest, extras: Extras) -> None:
        self._people, self._met = People(manifest, extras), list[Track]()
        self._open: dict[Track, None] = {}
        self._last: Row = {}

    def meet(self, track: Track) -> None:
        """Take a track of the picture whose rows come next."""
        self._met.append(track)

    @contextmanager
    def writing(self, write: Write) -> Iterator[Write]:
        """The open tracks are written also when the job is stopped, as a camera's always is."""
        try:
            yield lambda rows: write(done) if (done := self._add(rows)) else None
        finally:
            write(self._close(list(self._open)))

    def _add(self, rows: Sequence[Row]) -> list[Row]:
        """Take one picture's rows. Returns those that are now complete."""
        first, done = rows[0], []
        if first.get("frame", 0) <= self._last.get("frame", 0):
            done = self._close(list(self._open))
        self._open, self._met, self._last = self._open | dict.fromkeys(self._met), [], first
        if "error" in first:
            return [*done, *rows]
        if "frame" not in first:
            return done + [_of_photo(each) for each in rows if each["faces"]]
        # A live source may never end, so its rows cannot wait for that.
        live = self._open and is_live(first["source"])
        return done + self._close([each for each in self._open if live and each.over])

    def _close(self, tracks: list[Track]) -> list[Row]:
        for each in tracks:
            del self._open[each]
        people = {each.number: each for each in tracks if each.number is not None}
        return [self._row(people[number]) for number in sorted(people)]

    def _row(self, track: Track) -> Row:
        mean, row = track.past.mean, {"source": self._last["source"], "track": track.number}
        row |= {"start": track.start, "frames": track.frames}
        row |= {"track_rank": self._people.rank(track.steady), "end": track.end}
        row |= withheld_as_none(self._people.chances(mean)) | {"unfamiliar": bool(mean.doubt)}
        return row | ({"doubt": mean.doubt} if mean.doubt else {})


def _of_photo(face: Row) -> Row:
    row = {"source": face["source"], "track": face["face"], "start": 0.0, "frames": 1}
    row |= {"track_rank": face["rank"], "end": 0.0}
    return row | {name: face[name] for name in _OF_A_PHOTO if name in face}
