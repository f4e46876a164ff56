"""Pictures for a browser to show. They are the pixels that the model was given, upright."""

import asyncio
import base64
import io
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from PIL import Image

from mwr.data.images.loading import load_frames
from mwr.data.images.preprocessing import Preprocessing
from mwr.machine import release_freed_memory

_SIDE = 1600


def small_jpeg(image: Image.Image, side: int) -> bytes:
    """Any browser shows it, and it has none of the file's metadata. `image` is reduced in place."""
    saved = io.BytesIO()
    image.thumbnail((side, side))
    image.info.clear()
    image.save(saved, "JPEG", quality=88)
    return saved.getvalue()


class Previews:
    """They are made one at a time, so that few large pictures are in memory."""

    def __init__(self, preprocessing: Preprocessing) -> None:
        self._preprocessing, self._thread = preprocessing, ThreadPoolExecutor(1, "mwr-preview")

    async def of(self, content: bytes, frames: int) -> list[dict[str, Any]]:
        """One for each frame of an image that has been ranked, and so is within the limits."""
        return await asyncio.wrap_future(self._thread.submit(self._made, content, frames))

    def close(self) -> None:
        self._thread.shutdown()

    def _made(self, content: bytes, frames: int) -> list[dict[str, Any]]:
        if frames > 1:
            made = [_preview(image) for image, _ in load_frames(content, self._preprocessing.bits)]
        else:
            made = [_preview(self._preprocessing.read(content))]
        release_freed_memory()
        return made


def _preview(image: Image.Image) -> dict[str, Any]:
    size = {"width": image.width, "height": image.height}
    jpeg = base64.b64encode(small_jpeg(image, _SIDE)).decode()
    return size | {"uri": f"data:image/jpeg;base64,{jpeg}"}
