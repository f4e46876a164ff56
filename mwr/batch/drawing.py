"""Pictures with their boxes and ranks drawn in, as a folder of images or as one video."""

import io
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import Any, Protocol

from PIL import Image, ImageOps

from mwr.data.video.reading import VIDEO_SUFFIXES
from mwr.errors import InputError, require
from mwr.files import locked, scratch_folder, writing
from mwr.runtime.results.prediction import Prediction

_FAMILIAR, _UNFAMILIAR = (0, 230, 120), (255, 170, 0)
_H264 = ("libx264", {"preset": "veryfast", "crf": "21", "bf": "0"})
_ENCODERS = {
    **dict.fromkeys((".mp4", ".m4v", ".mov", ".mkv"), _H264),
    ".webm": ("libvpx-vp9", {"deadline": "realtime", "cpu-used": "8", "crf": "30"}),
}
_TICK = Fraction(1, 90_000)


def caption(prediction: Prediction, classes: Sequence[str] = ()) -> str:
    chances = prediction.track_at_least or prediction.at_least or {}
    said = (f"{threshold}+ {chance:.0%}" for threshold, chance in chances.items() if chance >= 0)
    return ", ".join([_rank_text(prediction, classes), *said])


def _rank_text(prediction: Prediction, classes: Sequence[str]) -> str:
    if prediction.track is not None and (steady := prediction.track_rank) is not None:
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
        colour, text = (
            (_UNFAMILIAR, f"{text} {prediction.doubt}")
            if prediction.unfamiliar
            else (_FAMILIAR, text)
        )
        if prediction.box:
            pen.rectangle((x, y, x + width, y + height), outline=colour, width=max(2, width // 60))
        font, corner = ImageFont.load_default(size), (x + 3, max(0, y - 1.25 * size))
        left, top, right, bottom = pen.textbbox(corner, text, font)
        pen.rectangle((left - 3, top - 3, right + 3, bottom + 3), colour)
        pen.text(corner, text, "black", font)
    return image


class Canvas(Protocol):
    def save(self, place: dict[str, Any], image: Image.Image) -> None:
        """`place` has a row's `source`, and for a video its `frame` and `time`."""


@dataclass
class _Folder:
    """A name that is taken gets a number, so nothing is replaced."""

    folder: Path
    scratch: Path
    copies: Counter[str] = field(default_factory=Counter)

    def save(self, place: dict[str, Any], image: Image.Image) -> None:
        stem = Path(place["source"]).stem[:50].replace(":", "")
        stem += f"-{place['frame']:06}" if "frame" in place else ""
        for copy in count(self.copies[stem] + 1):
            if not (path := self.folder / f"{stem}{f'-{copy}' * (copy > 1)}.jpg").exists():
                break
        if copy > 1:
            self.copies[stem] = copy
        # Given a file, Pillow would not notice that only a part of it was written.
        image.save(saved := io.BytesIO(), "JPEG", quality=90)
        with writing(path):
            self.scratch.write_bytes(saved.getbuffer())
            self.scratch.replace(path)


class _Video:
    """Each frame is at its own time. All have the first one's size, with bars where they must."""

    def __init__(self, path: Path, scratch: Path) -> None:
        self._av, self._path, self._scratch = require("av", "video"), path, scratch / path.name
        self._file: Any = None
        self._stream: Any = None
        self._tick, self._gap, self._size = -1, 3600, (0, 0)

    def save(self, place: dict[str, Any], image: Image.Image) -> None:
        if self._file is None:
            self._begin(image.size)
        image = image if image.size == self._size else ImageOps.pad(image, self._size)
        frame = self._av.VideoFrame.from_image(image.crop((0, 0, *_even(self._size))))
        frame = frame.reformat(format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG")
        tick = max(self._tick + 1, round(place["time"] / _TICK))
        self._gap, self._tick = tick - self._tick if self._tick >= 0 else self._gap, tick
        frame.pts, frame.time_base = tick, _TICK
        self._write(frame)

    def _begin(self, size: tuple[int, int]) -> None:
        codec, options = _ENCODERS[self._path.suffix.lower()]
        # With its index at the start, an MP4 plays while it downloads.
        index = {} if self._path.suffix.lower() in (".mkv", ".webm") else {"movflags": "faststart"}
        self._file, self._size = self._av.open(os.fspath(self._scratch), "w", options=index), size
        self._stream = stream = self._file.add_stream(codec, options=options)
        (stream.width, stream.height), stream.pix_fmt = _even(size), "yuv420p"
        stream.time_base = stream.codec_context.time_base = _TICK
        for tag in ("colorspace", "color_primaries", "color_trc", "color_range"):
            setattr(stream.codec_context, tag, 1)  # BT.709 in each, and the limited range.

    def _write(self, frame: Any) -> None:
        with writing(self._path):
            for packet in self._stream.encode(frame):
                packet.duration = self._gap  # Only the last one's is kept.
                self._file.mux(packet)

    def close(self) -> None:
        if self._file is not None:
            self._write(None)
            self._file.close()
            self._scratch.replace(self._path)


def _even(size: tuple[int, int]) -> tuple[int, int]:
    """Players need even sides."""
    return size[0] + size[0] % 2, size[1] + size[1] % 2


def names_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir()


def check_video_name(path: Path) -> None:
    if path.suffix.lower() not in _ENCODERS:
        raise InputError(f"--draw writes a video as {', '.join(_ENCODERS)}, not as {path.suffix}")
    if path.exists():
        raise InputError(f"{path} exists: choose another --draw")


@contextmanager
def open_canvas(path: Path) -> Iterator[Canvas]:
    """A drawing gets its name only once it is whole. A video is finished also if the job stops."""
    with locked(path):
        if names_video(path):
            check_video_name(path)
            with scratch_folder(path) as scratch, closing(_Video(path, scratch)) as video:
                yield video
        else:
            with scratch_folder(path / "drawing") as scratch:
                yield _Folder(path, scratch / "new")
