"""The whole way from a photo or a video's frame to its faces' ranks, beside OpenCV's."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from mwr.bench.baselines.opencv import OpenCvBaseline
from mwr.bench.speed.breakdown import Breakdown
from mwr.bench.speed.timing import LEAST_ROUNDS, one_by_one, race
from mwr.data.images.pictures import Photo, Picture
from mwr.data.video.reading import read_frames
from mwr.faces.following import Follower
from mwr.faces.looks import Detection
from mwr.runtime.crops import Crop
from mwr.runtime.predictor import Predictor
from mwr.runtime.video.frames import in_groups

_MOST_PHOTOS, _MOST_FRAMES = 128, 121

Row = dict[str, Any]


def time_photos(model: Predictor, files: Sequence[str], seconds: float) -> Row:
    files, cropper, stages = files[:_MOST_PHOTOS], model.cropper(faces=True), Breakdown()
    faces = 0
    for file in files:
        photo = Photo(stages.timed("decode", partial(cropper.decode, file)))
        with model.face_finder().detector.hold([photo]) as (held,):
            found = stages.timed("search", partial(model.face_finder().search, held))
            faces += _rest(model, stages, held, found)

    def ours() -> None:
        list(model.rank_each(files, cropper, False))

    theirs = partial(OpenCvBaseline(model).photos, files)
    return {"input": "photos"} | _row(ours, theirs, stages, len(files), faces, seconds)


def time_video(model: Predictor, file: str, seconds: float) -> Row:
    follower, stages, count, faces = Follower(model.face_finder()), Breakdown(), 0, 0
    groups = in_groups(islice(read_frames(file), _MOST_FRAMES))
    while group := stages.timed("decode", lambda: next(groups, [])):
        with model.face_finder().detector.hold([each.picture for each in group]) as held:
            frames = [replace(e, picture=p) for e, p in zip(group, held, strict=True)]
            followed = stages.timed("search", partial(follower.follow, frames))
            for each in followed:
                count, faces = count + 1, faces + _rest(model, stages, each.picture, each.faces)

    def ours() -> float:
        """The frames that were read ahead of the last are dropped, which is not timed."""
        start = time.perf_counter()
        with closing(model.predict_video(file, faces=True)) as frames:  # type: ignore[type-var]
            list(islice(frames, count))
            return time.perf_counter() - start

    theirs = partial(OpenCvBaseline(model).video, file, count)
    return {"input": os.path.basename(file)} | _row(ours, theirs, stages, count, faces, seconds)


def _rest(model: Predictor, stages: Breakdown, picture: Picture, found: list[Detection]) -> int:
    align = partial(model.face_finder().aligned, [(picture, found)], model.manifest.preprocessing)
    crops = [Crop(face.pixels, face) for face in stages.timed("align", align)[0]]
    stages.timed("rank", partial(model.ranker.predictions, [crops]))
    return len(crops)


def _row(
    ours: Callable[[], float | None],
    theirs: Callable[[], None],
    stages: Breakdown,
    pictures: int,
    faces: int,
    seconds: float,
) -> Row:
    def timed(_: Sequence[int]) -> list[float]:
        start = time.perf_counter()
        return [ours() or time.perf_counter() - start]

    timings = race(
        {"ours": timed, "theirs": one_by_one(lambda _: theirs())}, 1, seconds, LEAST_ROUNDS
    )
    fps, baseline = (each.fps(pictures) for each in timings.values())
    return {
        "pictures": pictures,
        "faces": faces,
        "fps": fps,
        "baseline_fps": baseline,
        "ratio": fps / baseline,
        "breakdown_ms": {name: 1000 * each / pictures for name, each in stages.seconds.items()},
    }
