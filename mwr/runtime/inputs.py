"""From what a caller passes to what a backend takes."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image

from mwr.errors import ImageError
from mwr.images import Pixels, load_image
from mwr.preprocessing import Preprocessing
from mwr.runtime.backend import Meter, timed
from mwr.runtime.gpu.frames import DeviceFrame, device_frames, on_device

Ready = Pixels | DeviceFrame


@dataclass(frozen=True)
class Preparer:
    preprocessing: Preprocessing
    bgr: bool
    prepared: bool
    fast_decode: bool
    meter: Meter | None

    def __call__(self, source: Any) -> Ready | ImageError:
        try:
            return self._prepare(source)
        except ImageError as error:
            return error

    def _prepare(self, source: Any) -> Ready:
        size = self.preprocessing.size
        if isinstance(source, ImageError):
            raise source
        if isinstance(source, DeviceFrame) or on_device(source):
            if self.bgr:
                raise ImageError("frames on the GPU must be RGB: swap their channels there")
            return source if isinstance(source, DeviceFrame) else device_frames(source, size, 3)[0]
        if self.prepared:
            if not isinstance(source, np.ndarray):
                raise ImageError(f"prepared=True takes arrays, not {type(source).__name__}")
            if source.shape != (size, size, 3) or source.dtype != np.uint8:
                raise ImageError(
                    f"a prepared array is uint8 of shape ({size}, {size}, 3), "
                    f"not {source.dtype} of shape {source.shape}"
                )
            return source[..., ::-1] if self.bgr else source
        # Twice the target leaves the resize filter its usual work.
        at_least = 2 * self.preprocessing.resize if self.fast_decode else None
        with timed(self.meter, "decode"):
            image = load_image(source, self.bgr, at_least)
        with timed(self.meter, "resize"):
            return self.preprocessing(image)


def in_chunks(images: Iterable[Any], count: int, size: int) -> Iterator[list[Any]]:
    """Lists of at most `count` images. `size` is the encoder's, for frames on the GPU."""
    if on_device(images):
        images = device_frames(images, size, 4)
    elif isinstance(images, str | bytes | bytearray | os.PathLike | Image.Image):
        raise ImageError("expected a list of images and got one: use predict()")
    elif isinstance(images, np.ndarray) and images.dtype.kind in "uif" and images.ndim != 4:
        raise ImageError(
            f"a batch array has shape (N, H, W, 3), not {images.shape}: for one image use predict()"
        )
    remaining = iter(images)
    while chunk := [_own(image, images) for image in islice(remaining, count)]:
        yield chunk


def _own(image: Any, source: Iterable[Any]) -> Any:
    """A generator may fill the same array again for its next frame, as a camera does."""
    return image.copy() if isinstance(image, np.ndarray) and isinstance(source, Iterator) else image
