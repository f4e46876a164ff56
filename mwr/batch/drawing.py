"""Pictures with their boxes and ranks drawn in, as a folder of images or as one video."""

import os
from collections.abc import Sequence
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import Any

from PIL import Image

from mwr.data.video import VIDEO_SUFFIXES
from mwr.errors import InputError, require
from mwr.runtime.prediction import Prediction

_COLOUR = (0, 230, 120)
_H264 = ("libx264", {"preset": "veryfast", "crf": "21", "bf": "0"})
_ENCODERS = {
    **dict.fromkeys((".mp4", ".m4v", ".mov", ".mkv"), _H264),
    ".webm": ("libvpx-vp9", {"deadline": "realtime", "cpu-used": "8", "crf": "30"}),
}
_TICK = Fraction(1, 90_000)


def caption(prediction: Prediction, classes: Sequence[str] = ()) -> str:
    if (steady := prediction.track_rank) is not None:
        return f"#{prediction.track}: {classes[int(steady)] if classes else steady}"
    if prediction.label:
        return prediction.label
    interval = " ({}-{})".format(*prediction.interval) if prediction.interval else ""
    return f"{prediction.rank}{interval}"


def draw(
    image: Image.Image, predictions: Sequence[Prediction], classes: Sequence[str] = ()
) -> Image.Image:
    from PIL import ImageDraw, ImageFont

    image = image.copy()
    pen = ImageDraw.Draw(image)
    for prediction in predictions:
        x, y, width, height = prediction.box or (0, 0, *image.size)
        size, text = max(12, width // 7), caption(prediction, classes)
        if prediction.box:
            pen.rectangle((x, y, x + width, y + height), outline=_COLOUR, width=max(2, width // 60))
        font, corner = ImageFont.load_default(size), (x + 3, max(0, y - 1.25 * size))
        left, top, right, bottom = pen.textbbox(corner, text, font)
        pen.rectangle((left - 3, top - 3, right + 3, bottom + 3), _COLOUR)
        pen.text(corner, text, "black", font)
    return image


class DrawnFolder:
    """A folder of drawn pictures. A name that is taken gets a number, so nothing is replaced."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder

    def save(self, place: dict[str, Any], image: Image.Image) -> None:
        """`place` has a row's `source`, and for a video its `frame` and `time`."""
        stem = Path(place["source"]).stem[:50].replace(":", "")
        stem += f"-{place['frame']:06}" if "frame" in place else ""
        for copy in count(1):
            try:
                with (self._folder / f"{stem}{f'-{copy}' * (copy > 1)}.jpg").open("xb") as file:
                    return image.save(file, "JPEG", quality=90)
            except FileExistsError:
                continue

    def close(self) -> None:
        pass


class DrawnVideo:
    """One video of drawn frames, each at its own time. What was drawn stays if the job stops."""

    def __init__(self, path: Path) -> None:
        self._av, self._path = require("av", "video"), path.absolute()
        self._file: Any = None
        self._stream: Any = None
        self._tick, self._gap = -1, 3600

    def save(self, place: dict[str, Any], image: Image.Image) -> None:
        if self._file is None:
            self._begin(image.size)
        # Players need even sides.
        drawn = image.crop((0, 0, *_even(image.size)))
        frame = self._av.VideoFrame.from_image(drawn)
        tick = max(self._tick + 1, round(place["time"] / _TICK))
        self._gap, self._tick = tick - self._tick if self._tick >= 0 else self._gap, tick
        frame.pts, frame.time_base = tick, _TICK
        self._write(frame)

    def _begin(self, size: tuple[int, int]) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        codec, options = _ENCODERS[self._path.suffix.lower()]
        # With its index at the start, an MP4 plays while it downloads.
        index = {} if self._path.suffix.lower() in (".mkv", ".webm") else {"movflags": "faststart"}
        self._file = self._av.open(os.fspath(self._path), "w", options=index)
        self._stream = stream = self._file.add_stream(codec, options=options)
        (stream.width, stream.height), stream.pix_fmt = _even(size), "yuv420p"
        stream.time_base = stream.codec_context.time_base = _TICK

    def _write(self, frame: Any) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._gap  # Only the last one's is kept.
            self._file.mux(packet)

    def close(self) -> None:
        if self._file is not None:
            self._write(None)
            self._file.close()


Canvas = DrawnFolder | DrawnVideo


def _even(size: tuple[int, int]) -> tuple[int, int]:
    return size[0] + size[0] % 2, size[1] + size[1] % 2


def names_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir()


def check_video_name(path: Path) -> None:
    if path.suffix.lower() not in _ENCODERS:
        raise InputError(f"--draw writes a video as {', '.join(_ENCODERS)}, not as {path.suffix}")
    if path.exists():
        raise InputError(f"{path} exists: choose another --draw")


def open_canvas(path: Path) -> Canvas:
    return (DrawnVideo if names_video(path) else DrawnFolder)(path)
