"""How often tracks merge two people or split one, and the CPU time that `--summary` takes.

python -m benchmarks.video DATA > benchmarks/video.json

DATA holds appa-real/, aaf/ and footage/.
"""

import json
import random
import statistics
import subprocess
import sys
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from PIL import ImageOps

import mwr
from benchmarks import release, scenes
from mwr.batch.rows import Ranker
from mwr.batch.sources import expand
from mwr.batch.tracks import Summariser
from mwr.data.images.pictures import Photo
from mwr.data.lists.samples import Sample
from mwr.data.video.reading import Frame, read_frames
from mwr.faces.tracking import Track
from mwr.runtime.results.chances import NO_EXTRAS
from mwr.runtime.video.ranking import VideoRanker

PAIRS, FPS, SECONDS, ROUNDS = 100, 10, 20, 5
PEOPLE = {"sign": 1, "head": 1, "face": 3, "classroom": 4}
MODES = {"rows": False, "summary": True}
# It prints its CPU time for a clip, when it has ranked a few frames.
_OF_THE_RELEASE = """
import itertools, sys, time, mwr
with mwr.Predictor("models/ages.mwr", "cpu", threads=1) as model:
    for frames in (25, None):
        start = time.process_time()
        sum(map(len, itertools.islice(model.predict_video(sys.argv[1]), frames)))
    print(time.process_time() - start)
"""


def _tracks(model: mwr.Predictor, frames: Iterable[Frame], only_people: bool) -> int:
    met = set[Track]()
    parts = model.ranker, model.cropper(faces=True), model.calls, False, NO_EXTRAS
    deque(VideoRanker(*parts, only_people, met.add).of_frames(frames), 0)
    return sum(each.number is not None for each in met)


def merged(model: mwr.Predictor, data: Path) -> dict[str, Any]:
    """One stands for two seconds, and another in their place for one: at once, or after a pause."""
    rng, everyone = random.Random(0), scenes.validation(data)
    rooms = list(scenes.round_and_round(scenes.empty_room(data, (480, 270)), 4 * FPS))

    def aged(least: float, most: float, but: Sample | None = None) -> Sample:
        return rng.choice([e for e in everyone if least <= e.label <= most and e is not but])

    def clip(first: Sample, second: Sample, pause: int) -> list[Frame]:
        one, other = (scenes.as_photo(each, 100) for each in (first, second))
        shown = [one] * 2 * FPS + [None] * pause * FPS + [other] * FPS
        return [
            Frame(n, n / FPS, Photo(scenes.standing(room, who, n / FPS)))
            for n, (room, who) in enumerate(zip(rooms, shown, strict=False))
        ]

    adults = [aged(30, 60) for _ in range(PAIRS)]
    kinds = {
        "child": [(each, aged(0, 12)) for each in adults],
        "peer": [(each, aged(each.label - 2, each.label + 2, each)) for each in adults],
    }
    found: dict[str, Any] = {}
    for kind, pairs in kinds.items():
        counts = [
            [_tracks(model, frames, only) for only in MODES.values()]
            for pair in pairs
            for frames in (clip(*pair, pause) for pause in (0, 1))
        ]
        ones = (sum(each < 2 for each in own) for own in zip(*counts, strict=True))
        found[kind] = {"of": len(counts), **dict(zip(MODES, ones, strict=True))}
    return found


def split(model: mwr.Predictor, data: Path) -> dict[str, Any]:
    """Real clips: as they are, at about five frames a second, and with a second left out."""

    def thinned(frames: list[Frame]) -> list[Frame]:
        return frames[:: max(1, round(0.2 * len(frames) / frames[-1].time))]

    def with_a_gap(frames: list[Frame]) -> list[Frame]:
        middle = frames[-1].time / 2
        return [each for each in frames if abs(each.time - middle) > 0.5]

    ways: dict[str, Callable[[list[Frame]], list[Frame]]] = {
        "whole": list,
        "thinned": thinned,
        "gap": with_a_gap,
    }
    found = {way: {"of": 0} | dict.fromkeys(MODES, 0) for way in ways}
    for start, people in PEOPLE.items():
        for path in (data / "footage").glob(f"{start}*"):
            frames = list(read_frames(str(path)))
            for way, change in ways.items():
                found[way]["of"] += people
                for mode, only in MODES.items():
                    found[way][mode] += max(0, _tracks(model, change(frames), only) - people)
    return found


def _cost(model: mwr.Predictor, clip: str, before: Path) -> dict[str, Any]:
    """Milliseconds of CPU time for each frame. The ways take turns with the release in `before`."""

    def summary() -> list[Any]:
        own, people = Summariser(model.manifest, NO_EXTRAS), list[Any]()
        with own.writing(people.extend) as write:
            deque(map(write, Ranker(model, faces=True, meet=own.meet)(expand([clip]))), 0)
        return people

    ways: dict[str, Callable[[], list[Any]]] = {
        "decoding": lambda: list(deque(read_frames(clip), 0)),
        "rows": lambda: deque(Ranker(model, faces=True)(expand([clip])), 1)[0],
        "summary": summary,
    }
    seconds, ranks = defaultdict[str, list[float]](list), {}
    for _ in range(ROUNDS):
        for way, run in ways.items():
            start = time.process_time()
            ranks[way] = [each.get("track_rank") for each in run()]
            seconds[way].append(time.process_time() - start)
        said = subprocess.check_output([sys.executable, "-c", _OF_THE_RELEASE, clip], cwd=before)
        seconds["before"].append(float(said))
    medians = {way: statistics.median(own) for way, own in seconds.items()}
    return {way: 1000 * own / 25 / SECONDS for way, own in medians.items()} | {"ranks": ranks}


def costs(model: mwr.Predictor, data: Path, folder: Path) -> dict[str, Any]:
    signing = read_frames(str(data / "footage" / "sign-book.mkv"))
    sources = {
        "person": [ImageOps.pad(each.picture.image(), scenes.HD, color="grey") for each in signing],
        "empty": scenes.empty_room(data, scenes.HD),
    }
    clips = {
        name: scenes.write_clip(
            folder / f"{name}.mp4", scenes.round_and_round(own, 25 * SECONDS), 25
        )
        for name, own in sources.items()
    }
    before = release.unpacked(folder / "release", "mwr", "models/ages.mwr")
    return {name: _cost(model, str(clip), before) for name, clip in clips.items()}


if __name__ == "__main__":
    data = Path(sys.argv[1])
    with mwr.Predictor(scenes.AGES, "cpu", threads=1) as model, TemporaryDirectory() as scratch:
        result = {"setup": str(model.setup), "costs": costs(model, data, Path(scratch))}
        result |= {"merged": merged(model, data), "split": split(model, data)}
    print(json.dumps(result, indent=1))
