"""Photos and clips with people of known ages, made from the validation lists' aligned faces."""

from collections.abc import Iterable, Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from PIL import Image

import mwr
from mwr.data.images.loading import Pixels
from mwr.data.lists.samples import ListOptions, Sample, read_lists
from mwr.data.video.reading import read_frames

AGES = Path(__file__).parent.parent / "models" / "ages.mwr"
HD = (1280, 720)


def validation(data: Path) -> list[Sample]:
    return read_lists([data / "appa-real" / "valid.csv", data / "aaf" / "valid.csv"], ListOptions())


def as_photo(sample: Sample, side: int = 260) -> Image.Image:
    """Its edges are drawn out and blurred, so that a detector sees more than the face."""
    face = np.asarray(mwr.load_image(sample.path).resize((side, side), Image.Resampling.BICUBIC))
    across, down = round(0.27 * side), round(0.35 * side)
    wide = np.pad(face, ((down, down), (across, across), (0, 0)), "edge")
    photo: Any = cv2.GaussianBlur(wide, (0, 0), side / 22)
    photo[down:-down, across:-across] = face
    return Image.fromarray(photo)


def empty_room(data: Path, size: tuple[int, int]) -> list[Image.Image]:
    """Real frames, with their camera's noise."""
    frames = read_frames(str(data / "footage" / "one-by-one-person-detection.mp4"))
    return [each.picture.image().resize(size) for each in islice(frames, 30)]


def round_and_round(frames: list[Image.Image], count: int) -> Iterator[Image.Image]:
    return islice(cycle(frames + frames[-2:0:-1]), count)


def standing(room: Image.Image, person: Image.Image | None, seconds: float) -> Pixels:
    """They sway a little."""
    frame = room.copy()
    if person:
        x = (room.width - person.width) / 2 + person.width / 15 * np.sin(2 * seconds)
        y = (room.height - person.height) / 2 + person.width / 40 * np.sin(3.1 * seconds)
        frame.paste(person, (round(x), round(y)))
    return np.asarray(frame)


def write_clip(path: Path, frames: Iterable[Any], fps: int) -> Path:
    """720p in H.264 as a camera sends it: a key frame each second, and none out of order."""
    with av.open(str(path), "w") as file:
        options = {"preset": "veryfast", "crf": "23", "bf": "0", "g": str(fps)}
        stream: Any = file.add_stream("libx264", rate=fps, options=options)
        (stream.width, stream.height), stream.pix_fmt = HD, "yuv420p"
        for each in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(each), "rgb24")))
        file.mux(stream.encode())
    return path
