"""From an input to what the encoder takes: the whole picture, or each face in it."""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import structs
from PIL import Image

from mwr.bundle.manifest import Manifest
from mwr.bundle.subject import FACES, PICTURES
from mwr.data.images.decoding import check_size
from mwr.data.images.loading import Pixels, image_size, load_picture
from mwr.data.images.pictures import Photo, Picture
from mwr.data.images.preprocessing import Preprocessing
from mwr.errors import ImageError, InputError, NoFaceError
from mwr.faces.detection import Face, FaceFinder
from mwr.faces.looks import Cut
from mwr.machine import release_freed_memory
from mwr.runtime.device_frames import DeviceFrame

LARGE_PIXELS = 4_000_000


def finds_faces(manifest: Manifest, faces: bool, aligned: bool, video: bool = False) -> bool:
    """An older bundle does not say what it is for, and finds faces unasked only in a video."""
    if faces and aligned:
        raise InputError("--faces looks for faces, and --aligned for none: leave out one")
    return faces or (not aligned and (manifest.subject or (FACES if video else PICTURES)) == FACES)


@dataclass(frozen=True, eq=False)
class Crop:
    pixels: Pixels | DeviceFrame
    face: Face | None = None


@dataclass(slots=True)
class Cropper:
    """Any number of threads can share one."""

    preprocessing: Preprocessing
    finder: Callable[[], FaceFinder] = FaceFinder
    """It is called only when it is needed."""
    finds_faces: bool = False
    """It then gives each face, the largest first."""
    bgr: bool = False
    prepared: bool = False
    fast_decode: bool = False
    large: Executor | None = None
    """The few threads that search large photos, so that few of those are in memory at once."""
    keep_crops: bool = False
    """A picture whose face lies on the template is taken as it is."""
    largest: bool = False
    """Only that face is given, and a picture with none is an error."""
    single: bool = False
    """A file of several frames is an error. Otherwise its first is taken, as from a label list."""

    def __call__(self, source: Any) -> list[Crop] | ImageError:
        try:
            return self._crops(source)
        except ImageError as error:
            # Its traceback would hold the decoded image for as long as the error lasts.
            return type(error)(*error.args)

    def whole(self, images: Any) -> Pixels | None:
        """Those images as a batch, if they are one array that needs no work for each."""
        if self.prepared and isinstance(images, np.ndarray) and self._fits(images, 1):
            return images[..., ::-1] if self.bgr else images
        return None

    def decode(self, source: Any) -> Image.Image:
        # Twice the target leaves the resize filter its usual work.
        fast = self.fast_decode and not self.finds_faces
        at_least = 2 * self.preprocessing.resize if fast else None
        return load_picture(source, self.bgr, at_least, self.preprocessing.bits, self.single)

    def picture(self, source: Any) -> Picture:
        if isinstance(source, DeviceFrame):
            return source.as_bgr() if self.bgr else source
        if isinstance(source, np.ndarray) and (source.shape[2:], source.dtype) == ((3,), np.uint8):
            check_size(*image_size(source))
            return Photo(source, self.bgr)
        return Photo(self.decode(source))

    def faces(self, picture: Picture) -> list[Crop]:
        most = 1 if self.largest else None
        faces = self.finder().faces(picture, self.preprocessing, self.keep_crops, most)
        if self.largest and not faces:
            raise NoFaceError(
                "no face was found. If the image is a crop that is aligned already, "
                "pass aligned=True"
            )
        return [Crop(face.pixels, face) for face in faces]

    def resized(self, picture: Picture) -> Crop:
        """On the GPU, a frame of the encoder's own size is its input."""
        prepare = self.preprocessing
        if not isinstance(picture, DeviceFrame):
            return Crop(prepare(picture.image()))
        if picture.is_input(prepare.size):
            return Crop(picture)
        if picture.size == (prepare.size, prepare.size):
            prepare = structs.replace(prepare, resize=prepare.size)
        elif self.prepared:
            raise self._not_prepared(f"of shape {(*picture.size[::-1], 3)}")
        with (detector := self.finder().detector).hold([picture]) as (held,):
            return Crop(detector.cut([Cut(held, prepare)])[0])

    def _crops(self, source: Any) -> list[Crop]:
        if isinstance(source, ImageError):
            raise source
        on_host = not isinstance(source, DeviceFrame)
        if self.prepared and on_host:
            if not isinstance(source, np.ndarray):
                raise ImageError(f"prepared=True takes arrays, not {type(source).__name__}")
            if not self._fits(source):
                raise self._not_prepared(f"{source.dtype} of shape {source.shape}")
            return [Crop(source[..., ::-1] if self.bgr else source)]
        if not self.finds_faces:
            return [self.resized(self.picture(source))]
        if not on_host or math.prod(image_size(source)) <= LARGE_PIXELS:
            return self.faces(self.picture(source))
        if self.large:
            return self.large.submit(self._in_large, source).result()
        return self._in_large(source)

    def _in_large(self, source: Any) -> list[Crop]:
        detector = self.finder().detector
        try:
            photo = self.picture(source)
            release_freed_memory()  # Turning a photo upright leaves a copy behind.
            return self.faces(photo)
        finally:
            photo = None  # type: ignore[assignment]
            detector.release_memory()
            release_freed_memory()

    def _fits(self, array: Pixels, axis: int = 0) -> bool:
        size = self.preprocessing.size
        return array.shape[axis:] == (size, size, 3) and array.dtype == np.uint8

    def _not_prepared(self, found: str) -> ImageError:
        size = self.preprocessing.size
        return ImageError(f"a prepared array is uint8 of shape ({size}, {size}, 3), not {found}")
