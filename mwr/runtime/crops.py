"""From an input to what the encoder takes: the whole picture, or each face in it."""

import math
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from mwr.data.images import Pixels, image_size
from mwr.data.memory import release_freed_memory
from mwr.data.pictures import Photo
from mwr.data.preprocessing import Preprocessing
from mwr.errors import ImageError
from mwr.runtime.device_frames import DeviceFrame

if TYPE_CHECKING:
    from mwr.faces.detection import Face, FaceFinder

LARGE_PIXELS = 4_000_000


@dataclass(frozen=True, eq=False)
class Crop:
    pixels: Pixels | DeviceFrame
    face: "Face | None" = None


@dataclass(slots=True)
class Cropper:
    """Any number of threads can share one. With a `finder` it gives faces, the largest first."""

    preprocessing: Preprocessing
    finder: "FaceFinder | None" = None
    bgr: bool = False
    prepared: bool = False
    fast_decode: bool = False
    large: Executor | None = None
    """The few threads that search large photos, so that few of those are in memory at once."""

    def __call__(self, source: Any) -> list[Crop] | ImageError:
        try:
            return self._crops(source)
        except ImageError as error:
            return error

    def whole(self, images: Any) -> Pixels | None:
        """Those images as a batch, if they are one array that needs no work for each."""
        if self.prepared and isinstance(images, np.ndarray) and self._fits(images[0]):
            return images[..., ::-1] if self.bgr else images
        return None

    def decode(self, source: Any) -> Image.Image:
        # Twice the target leaves the resize filter its usual work.
        at_least = 2 * self.preprocessing.resize if self.fast_decode and not self.finder else None
        return self.preprocessing.read(source, self.bgr, at_least)

    def _faces(self, source: Any, finder: "FaceFinder", large: bool = False) -> list[Crop]:
        photo = Photo(self.decode(source))
        if large:
            release_freed_memory()  # Turning a photo upright leaves a copy behind.
        faces = finder.faces(photo, self.preprocessing)
        if large:
            del photo
            finder.yunet.release_memory()
            release_freed_memory()
        return [Crop(face.pixels, face) for face in faces]

    def _fits(self, array: Pixels) -> bool:
        return array.shape == (*[self.preprocessing.size] * 2, 3) and array.dtype == np.uint8

    def _crops(self, source: Any) -> list[Crop]:
        prepare = self.preprocessing
        if isinstance(source, ImageError):
            raise source
        if isinstance(source, DeviceFrame):
            if self.bgr:
                raise ImageError("frames on the GPU must be RGB: swap their channels there")
            return [Crop(source)]
        if self.finder:
            if self.large and math.prod(image_size(source)) > LARGE_PIXELS:
                return self.large.submit(self._faces, source, self.finder, True).result()
            return self._faces(source, self.finder)
        if not self.prepared:
            return [Crop(prepare(self.decode(source)))]
        if not isinstance(source, np.ndarray):
            raise ImageError(f"prepared=True takes arrays, not {type(source).__name__}")
        if not self._fits(source):
            raise ImageError(
                f"a prepared array is uint8 of shape ({prepare.size}, {prepare.size}, 3), "
                f"not {source.dtype} of shape {source.shape}"
            )
        return [Crop(source[..., ::-1] if self.bgr else source)]
