"""Reading video with PyAV, and telling a whole file from a cut one."""

import errno
import os
import time
from collections.abc import Iterator
from typing import Any

from mwr.data.images.pictures import Picture
from mwr.data.video.clock import Clock
from mwr.errors import ImageError, brief, require
from mwr.files import PathLike

# Not all that FFmpeg knows: a playlist would make it open other files and addresses.
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,asf,ogg,mxf,h264,hevc,m4v"
# These state their length. That of the others is an estimate from what is left of the file.
_STATE_LENGTH = ("mov", "matroska", "flv", "asf", "mxf")
_SECONDS_TO_WAIT = 10


def _open(name: str, live: bool, camera_cert: PathLike | None = None) -> Any:
    av = require("av", "video")
    if live:
        options = {"rtsp_flags": "prefer_tcp", "allowed_media_types": "video"}
        if _has_tls(name):
            options |= {"tls_verify": "1", "ca_file": _authorities(camera_cert)}
        return av.open(name, options=options, timeout=_SECONDS_TO_WAIT, metadata_errors="replace")
    options = {"protocol_whitelist": "file", "format_whitelist": _CONTAINERS}
    return av.open(os.path.abspath(name), container_options=options, metadata_errors="replace")


def _has_tls(name: str) -> bool:
    return name.lower().startswith(("rtsps://", "https://"))


def _authorities(camera_cert: PathLike | None) -> str:
    """FFmpeg's own default is a path on the machine that built it."""
    import ssl

    if not camera_cert:
        return ssl.get_default_verify_paths().cafile or str(require("certifi", "video").where())
    try:
        ssl.create_default_context(cafile=camera_cert)
    except OSError as error:
        why = "it is no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise ImageError(f"--camera-cert {brief(os.fspath(camera_cert))}: {why}") from error
    return os.fspath(camera_cert)


def holds_video(name: str) -> bool:
    try:
        with _open(name, live=False) as container:
            return bool(container.streams.video)
    except require("av", "video").FFmpegError:
        return False


def read_with_av(
    name: str, every: int, live: bool, camera_cert: PathLike | None = None
) -> Iterator[tuple[int, float, Picture]]:
    """The number, timestamp and upright picture of each frame that is asked for."""
    av, start, container = require("av", "video"), time.monotonic(), None
    try:
        with _open(name, live, camera_cert) as container:
            if (stream := container.streams.best("video")) is None:
                raise ImageError("the file has no video in it")
            reading = _Reading(container, stream)
            from mwr.data.video.filters import Presenter

            yield from Presenter(stream).show(reading.frames(), every)
            reading.check(live)
    except av.FFmpegError as error:
        # Its own text has the address, which can hold a password.
        what, why = "the stream cannot be read" if live else "not a readable video", error.strerror
        # FFmpeg calls a time-out invalid data while it opens a stream, and later a request to exit.
        late = container is None and time.monotonic() - start >= _SECONDS_TO_WAIT
        if live and (late or isinstance(error, av.ExitError)):
            why = f"timed out, since the camera sent nothing for {_SECONDS_TO_WAIT:g} seconds"
        elif live and container is None and _has_tls(name) and error.errno == errno.EIO:
            why = (
                "its certificate is not trusted or is for another host, or it speaks no TLS. "
                "Give a camera's own certificate with --camera-cert FILE (camera_cert= in Python)"
            )
        raise ImageError(f"{what}: {why}") from None


class _Reading:
    def __init__(self, container: Any, stream: Any) -> None:
        self._container, self._stream = container, stream
        self._clock = Clock(1 / float(stream.guessed_rate or stream.average_rate or 25))
        self._count, self._damaged = 0, False
        self._end = self._longest = 0.0

    def frames(self) -> Iterator[tuple[float, Any]]:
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
                frames, self._damaged = [], self._damaged or self._count > 0
            for frame in frames:
                before, seconds = self._clock.seconds, self._clock.time(frame.time)
                self._longest, self._count = max(self._longest, seconds - before), self._count + 1
                self._damaged |= frame.is_corrupt and self._count > 1
                yield seconds, frame

    def check(self, live: bool) -> None:
        if not self._count:
            raise ImageError("not a readable video: none of its frames can be decoded")
        if live:
            return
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
