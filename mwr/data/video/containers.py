"""Reading video with PyAV, and telling a whole file from a cut one."""

import os
from collections.abc import Iterator
from typing import Any

from mwr.data.images.pictures import Picture
from mwr.data.video.clock import Clock
from mwr.errors import ImageError, require

# Not all that FFmpeg knows: a playlist would make it open other files and addresses.
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,asf,ogg,mxf,h264,hevc,m4v"
# These state their length. That of the others is an estimate from what is left of the file.
_STATE_LENGTH = ("mov", "matroska", "flv", "asf", "mxf")


def _open(name: str) -> Any:
    options = {"protocol_whitelist": "file", "format_whitelist": _CONTAINERS}
    av = require("av", "video")
    return av.open(os.path.abspath(name), container_options=options, metadata_errors="replace")


def holds_video(name: str) -> bool:
    try:
        with _open(name) as container:
            return bool(container.streams.video)
    except require("av", "video").FFmpegError:
        return False


def read_file(name: str, every: int) -> Iterator[tuple[int, float, Picture]]:
    av = require("av", "video")
    try:
        with _open(name) as container:
            reading = Reading(container)
            yield from reading.shown(every)
            reading.check()
    except av.FFmpegError as error:
        raise ImageError(f"not a readable video: {error.strerror}") from None


class Reading:
    def __init__(self, container: Any) -> None:
        if (stream := container.streams.best("video")) is None:
            raise ImageError("the file has no video in it")
        self._container, self._stream = container, stream
        # A stream whose rate is unknown states that of its timestamps' clock.
        rate = float(stream.guessed_rate or stream.average_rate or 0)
        self._clock = Clock(1 / (rate if 0 < rate < 1000 else 25))
        self.count, self._damaged = 0, False
        self._end = self._longest = 0.0

    def shown(self, every: int) -> Iterator[tuple[int, float, Picture]]:
        """The number, timestamp and upright picture of each frame that is asked for."""
        from mwr.data.video.filters import Presenter

        return Presenter(self._stream).show(self._frames(), every)

    def _frames(self) -> Iterator[tuple[float, Any]]:
        av = require("av", "video")
        # Sound is read too, since the length that a file states is that of its longest track.
        for packet in self._container.demux():
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                self._end = max(
                    self._end, float((stamp + (packet.duration or 0)) * packet.time_base)
                )
            if packet.stream.index != self._stream.index:
                continue
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                # A recording of a broadcast begins in the middle of a picture.
                frames, self._damaged = [], self._damaged or self.count > 0
            for frame in frames:
                before, seconds = self._clock.seconds, self._clock.time(frame.time)
                self._longest, self.count = max(self._longest, seconds - before), self.count + 1
                self._damaged |= frame.is_corrupt and self.count > 1
                yield seconds, frame

    def check(self) -> None:
        if not self.count:
            raise ImageError("not a readable video: none of its frames can be decoded")
        kind, stated = self._container.format.name, 0.0
        if kind.startswith(_STATE_LENGTH):
            stated = (self._container.duration or 0) / 1e6
        elif kind == "avi":
            stated = float(self._stream.frames * self._stream.time_base)
        # Not every file says how long its last frame lasts.
        if self._end + 1.5 * self._longest + 0.05 < stated:
            raise ImageError(
                f"the video is cut: it ends at {self._end:.1f} of {stated:.1f} seconds"
            )
        if self._damaged:
            raise ImageError("the video is cut or damaged: some of its frames are broken")
