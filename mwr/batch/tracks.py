"""`--summary`: one row for each track, in place of one for each face in each frame."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from mwr.batch.formats import Write
from mwr.batch.rows import Row
from mwr.data.video.reading import is_live
from mwr.faces.tracking import PATIENCE

_CHANCES = ("at_least", "probabilities", "most_likely")


@contextmanager
def summarising(write: Write) -> Iterator[Write]:
    """The open tracks are written also when the job is stopped, as a camera's always is."""
    tracks = _Tracks()
    try:
        yield lambda rows: write(tracks.add(rows))
    finally:
        write(tracks.finish())


class _Tracks:
    """An error's row passes as it is. Each face of a photo is a track of one frame."""

    def __init__(self) -> None:
        self._open: dict[int, Row] = {}
        self._last: Row = {}
        self._unfamiliar: Counter[int] = Counter()

    def add(self, rows: Sequence[Row]) -> list[Row]:
        """Take one picture's rows. Returns those that are now complete."""
        first, last = rows[0], self._last
        done = [] if first.get("frame", 0) > last.get("frame", 0) else self.finish()
        self._last = first
        if "error" in first:
            return [*done, *rows]
        if "frame" not in first:
            rows = [
                r | {"track": r["face"], "track_rank": r["rank"], "time": 0.0}
                for r in rows
                if r["faces"]
            ]
        for row in filter(lambda row: "track" in row, rows):
            start = {key: row[key] for key in ("source", "track")}
            track = self._open.setdefault(row["track"], start | {"start": row["time"], "frames": 0})
            track |= {"track_rank": row["track_rank"], "end": row["time"]}
            track |= {key: row.get(f"track_{key}", row[key]) for key in _CHANCES if key in row}
            track["frames"] += 1
            self._unfamiliar[row["track"]] += row["unfamiliar"]
            track["unfamiliar"] = 2 * self._unfamiliar[row["track"]] >= track["frames"]
            if not track["unfamiliar"]:
                track.pop("doubt", None)
            elif "doubt" in row:
                track["doubt"] = row["doubt"]
        if is_live(first["source"]):
            # It may never end, so its rows cannot wait for that.
            gone = [n for n, each in self._open.items() if first["time"] - each["end"] > PATIENCE]
            done += map(self._open.pop, gone)
            for number in gone:
                del self._unfamiliar[number]
        return done

    def finish(self) -> list[Row]:
        done, self._open, self._unfamiliar = list(self._open.values()), {}, Counter()
        return done
