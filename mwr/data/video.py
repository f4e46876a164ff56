"""The frames of a video file or of a camera."""

import os
import re
from collections.abc import Iterator
from typing import cast

from mwr.data.images import Pixels
from mwr.errors import ImageError

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv")
_CAMERA = re.compile(r"camera:(\d{1,4})")


def is_camera(name: str) -> bool:
    return bool(_CAMERA.fullmatch(name))


def is_stream(name: str) -> bool:
    return is_camera(name) or name.lower().endswith(VIDEO_SUFFIXES)


def read_frames(name: str) -> Iterator[Pixels]:
    """As RGB. A video that is cut short gives the frames that it has, and then an `ImageError`."""
    import cv2

    camera = _CAMERA.fullmatch(name)
    if not camera and not os.path.isfile(name):
        raise ImageError("No such file or directory")
    # Absolute, so that OpenCV cannot take the name for a URL.
    capture = cv2.VideoCapture(int(camera[1]) if camera else os.path.abspath(name))
    try:
        number = 0
        while (pixels := capture.read()[1]) is not None:
            yield cast(Pixels, cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB))
            number += 1
        if not number:
            raise ImageError(
                "no such camera, or it is in use" if camera else "not a readable video"
            )
        # Some containers only estimate their length.
        promised = capture.get(cv2.CAP_PROP_FRAME_COUNT)
        if number < 0.9 * promised - 2:
            raise ImageError(f"the video is cut: {number} of {promised:.0f} frames")
    finally:
        capture.release()
