"""From what a caller passes to what a backend takes.

`Intake` works on the caller's thread, and does only what cannot wait. `Preparer` does the rest,
on any thread.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image

from mwr.data.images import Pixels, load_image, plain_source
from mwr.data.preprocessing import Preprocessing
from mwr.errors import ImageError
from mwr.runtime.device_frames import DeviceArray, DeviceFrame, device_array

Ready = Pixels | DeviceFrame
Chunk = list[Any] | Pixels

_IN_MEMORY = (np.ndarray, list, tuple)
_ENCODED = (str, os.PathLike, bytes, bytearray, memoryview)
_ON_HOST = (np.ndarray, *_ENCODED, Image.Image, ImageError)


@dataclass(slots=True)
class Intake:
    frames: Callable[[DeviceArray, bool], list[DeviceFrame]]
    """`Backend.frames`."""
    bits: int | None = None

    def one(self, image: Any, copy: bool = False) -> Any:
        """The image, or its error. With `copy`, later changes to the original do not reach it."""
        try:
            if not isinstance(image, _ON_HOST):
                if array := device_array(image, batched=False):
                    return self.frames(array, copy)[0]
                image = plain_source(image)
            return _copy(image, self.bits) if copy else image
        except ImageError as error:
            return error

    def chunks(self, images: Iterable[Any], count: int) -> Iterator[Chunk]:
        """At most `count` images at a time. An array of images stays an array."""
        if not isinstance(images, _IN_MEMORY):
            if isinstance(images, (*_ENCODED, Image.Image)) or hasattr(images, "read"):
                raise ImageError("expected a list of images and got one: use predict()")
            if array := device_array(images, batched=True):
                frames = self.frames(array, False)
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


def _copy(image: Any, bits: int | None) -> Any:
    if isinstance(image, np.ndarray):
        return image.copy()
    if isinstance(image, Image.Image):
        return load_image(image, bits=bits)
    return bytes(image) if isinstance(image, bytearray | memoryview) else image


@dataclass(slots=True)
class Preparer:
    preprocessing: Preprocessing
    bgr: bool = False
    prepared: bool = False
    fast_decode: bool = False

    def __call__(self, source: Any) -> Ready | ImageError:
        try:
            return self._prepare(source)
        except ImageError as error:
            return error

    def whole(self, chunk: Chunk) -> Pixels | None:
        """The chunk as a batch, if it is one array that needs no work for each image."""
        size = self.preprocessing.size
        if (
            self.prepared
            and isinstance(chunk, np.ndarray)
            and chunk.shape[1:] == (size, size, 3)
            and chunk.dtype == np.uint8
        ):
            return chunk[..., ::-1] if self.bgr else chunk
        return None

    def decode(self, source: Any) -> Image.Image:
        # Twice the target leaves the resize filter its usual work.
        at_least = 2 * self.preprocessing.resize if self.fast_decode else None
        return load_image(source, self.bgr, at_least, self.preprocessing.bits)

    def _prepare(self, source: Any) -> Ready:
        size = self.preprocessing.size
        if isinstance(source, ImageError):
            raise source
        if isinstance(source, DeviceFrame):
            if self.bgr:
                raise ImageError("frames on the GPU must be RGB: swap their channels there")
            return source
        if not self.prepared:
            return self.preprocessing(self.decode(source))
        if not isinstance(source, np.ndarray):
            raise ImageError(f"prepared=True takes arrays, not {type(source).__name__}")
        if source.shape != (size, size, 3) or source.dtype != np.uint8:
            raise ImageError(
                f"a prepared array is uint8 of shape ({size}, {size}, 3), "
                f"not {source.dtype} of shape {source.shape}"
            )
        return source[..., ::-1] if self.bgr else source
