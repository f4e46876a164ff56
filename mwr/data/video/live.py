"""Live sources: a camera on this machine, and a camera's address, with RTSP or MJPEG over HTTP."""

import errno
import os
import re
from collections.abc import Iterator
from itertools import count
from sys import platform
from time import monotonic
from typing import Any

from mwr.data.images.pictures import Photo, Picture
from mwr.data.video.containers import Reading
from mwr.errors import ImageError, brief, require
from mwr.files import PathLike

SECONDS_TO_WAIT = 10.0
_CAMERA = re.compile(r"camera:(\d{1,4})", re.IGNORECASE)
_ADDRESS = re.compile(r"(rtsp|http)(s?)://", re.IGNORECASE)
# FFmpeg would otherwise study a stream for five seconds before it gives the first frame.
_QUICK_START = {"analyzeduration": "200000", "fpsprobesize": "0"}
_BY_PROTOCOL = {
    "rtsp": {"rtsp_flags": "prefer_tcp", "allowed_media_types": "video"},
    "http": {"protocol_whitelist": "http,https,tcp,tls"},
}

Frames = Iterator[tuple[int, float, Picture]]
"""The number, the timestamp and the picture of each. A live source ends with an `ImageError`."""


def is_address(name: str) -> bool:
    return bool(_ADDRESS.match(name))


def is_live(name: str) -> bool:
    return is_address(name) or bool(_CAMERA.fullmatch(name))


def read_live(
    name: str, every: int, camera_cert: PathLike | None, opening: float | None, stall: float | None
) -> Frames:
    """`opening` and `stall` are the seconds to wait for an address to answer, and for a frame."""
    if camera := _CAMERA.fullmatch(name):
        import cv2

        # On the caller's thread: macOS asks the user for permission only from the main one.
        return _from_camera(cv2.VideoCapture(int(camera[1])), every)
    waits = opening or SECONDS_TO_WAIT, stall or SECONDS_TO_WAIT
    return _from_address(name, every, camera_cert, waits)


def _from_camera(capture: Any, every: int) -> Frames:
    try:
        for number in count():
            if (pixels := capture.read()[1]) is None:
                break
            if number % every == 0:
                yield number, monotonic(), Photo(pixels, bgr=True)
    finally:
        capture.release()
    permission = (
        ", or this program lacks the permission in System Settings > Privacy & Security > Camera"
    )
    missing = "no such camera, or it is in use" + permission * (platform == "darwin")
    raise ImageError("the camera has stopped" if number else missing)


def _from_address(
    name: str, every: int, camera_cert: PathLike | None, waits: tuple[float, float]
) -> Frames:
    av, (scheme, rest) = require("av", "video"), name.split(":", 1)
    scheme, start, container = scheme.lower(), monotonic(), None
    # A proxy would see the camera's password, and cannot reach a camera on the local network.
    options = _QUICK_START | _BY_PROTOCOL[scheme[:4]] | {"http_proxy": "none"}
    if tls := scheme.endswith("s"):
        options |= {"tls_verify": "1", "ca_file": _authorities(camera_cert)}
    kind = "mpjpeg" if scheme.startswith("http") else None
    try:
        with av.open(
            f"{scheme}:{rest}",
            format=kind,
            container_options=options,
            timeout=waits,
            metadata_errors="replace",
        ) as container:
            reading = Reading(container)
            for number, seconds, picture in reading.shown(every):
                # MJPEG has no timestamps.
                yield number, monotonic() if kind else seconds, picture
        why = "it has ended" if reading.count else "it gave no frame that can be decoded"
    except av.FFmpegError as error:
        # Its own text has the address, which can hold a password.
        why, waited = error.strerror, waits[container is not None]
        # FFmpeg calls a time-out invalid data while it opens a stream, and later a request to exit.
        if isinstance(error, av.ExitError) or (not container and monotonic() - start >= waited):
            why = f"timed out, since the camera sent nothing for {waited:.3g} seconds"
        elif container is None and tls and error.errno == errno.EIO:
            why = (
                "its certificate is not trusted or is for another host, or it speaks no TLS. "
                "Give a camera's own certificate with --camera-cert FILE (camera_cert= in Python)"
            )
        elif container and error.errno == errno.EIO:
            why = "it has ended"
        elif kind and isinstance(error, av.InvalidDataError):
            why = "it is no MJPEG stream. Download a photo or a video first"
    raise ImageError(f"the stream cannot be read: {why}")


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
