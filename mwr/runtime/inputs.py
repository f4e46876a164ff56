"""What a caller passes, in chunks.

This runs on the caller's thread, and does only what cannot wait.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image

from mwr.data.images import Pixels, plain_source
from mwr.data.preprocessing import Preprocessing
from mwr.errors import ImageError
from mwr.runtime.device_frames import DeviceArray, DeviceFrame, device_array

Chunk = list[Any] | Pixels

_IN_MEMORY = (np.ndarray, list, tuple)
_ENCODED = (str, os.PathLike, bytes, bytearray, memoryview)
_ON_HOST = (np.ndarray, *_ENCODED, Image.Image, ImageError)


@dataclass(slots=True)
class Chunker:
    frames: Callable[[DeviceArray, bool], list[DeviceFrame]]
    """`Backend.frames`."""
    preprocessing: Preprocessing
    max_batch: int
    """An array on the GPU holds crops, so it always goes in whole batches."""

    def one(self, image: Any, copy: bool = False) -> Any:
        """The image, or its error. With `copy`, later changes to the original do not reach it."""
        try:
            if not isinstance(image, _ON_HOST):
                if array := device_array(image, batched=False):
                    return self.frames(array, copy)[0]
                image = plain_source(image)
            return self._copy(image) if copy else image
        except ImageError as error:
            return error

    def chunks(self, images: Iterable[Any], count: int) -> Iterator[Chunk]:
        """At most `count` images at a time. An array of images stays an array."""
        if not isinstance(images, _IN_MEMORY):
            if isinstance(images, (*_ENCODED, Image.Image)) or hasattr(images, "read"):
                raise ImageError("expected a list of images and got one: use predict()")
            if array := device_array(images, batched=True):
                frames, count = self.frames(array, False), self.max_batch
                return (frames[at : at + count] for at in range(0, len(frames), count))
            images = plain_source(images)
        if isinstance(images, np.ndarray) and images.dtype.kind in "uif":
            if images.ndim != 4:
                raise ImageError(
                    f"a batch array has shape (N, H, W, 3), not {images.shape}: "
                    "for one image use predict()"
                )
            return (images[at : at + count] for at in range(0, len(images), count))
        # Any other iterable may fill the same buffer again for its next frame, as a camera does.
        copy = type(images) not in _IN_MEMORY
        taken = (self.one(image, copy) for image in images)
        return iter(lambda: list(islice(taken, count)), [])

    def _copy(self, image: Any) -> Any:
        image = self.preprocessing.read(image) if isinstance(image, Image.Image) else image
        if isinstance(image, np.ndarray | Image.Image):
            return image.copy()
        return bytes(image) if isinstance(image, bytearray | memoryview) else image
