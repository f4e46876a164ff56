"""From an input to what the encoder takes: the whole picture, or each face in it."""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from mwr.bundle.manifest import Manifest
from mwr.bundle.subject import FACES
from mwr.data.images import Pixels, image_size
from mwr.data.memory import release_freed_memory
from mwr.data.pictures import Photo, Picture
from mwr.data.preprocessing import Preprocessing
from mwr.errors import ImageError, InputError, NoFaceError
from mwr.runtime.device_frames import DeviceFrame

if TYPE_CHECKING:
    from mwr.faces.detection import Face, FaceFinder

LARGE_PIXELS = 4_000_000


def finds_faces(manifest: Manifest, faces: bool, aligned: bool) -> bool:
    if faces and aligned:
        raise InputError("--faces looks for faces, and --aligned for none: leave out one")
    return faces or (manifest.subject == FACES and not aligned)


@dataclass(frozen=True, eq=False)
class Crop:
    pixels: Pixels | DeviceFrame
    face: "Face | None" = None


@dataclass(slots=True)
class Cropper:
    """Any number of threads can share one. With a `finder` it gives faces, the largest first."""

    preprocessing: Preprocessing
    finder: "Callable[[], FaceFinder] | None" = None
    """It is called only when a face is looked for."""
    bgr: bool = False
    prepared: bool = False
    fast_decode: bool = False
    large: Executor | None = None
    """The few threads that search large photos, so that few of those are in memory at once."""
    keep_crops: bool = False
    """A picture whose face lies on the template is taken as it is."""
    largest: bool = False
    """Only that face is given, and a picture with none is an error."""

    def __call__(self, source: Any) -> list[Crop] | ImageError:
        try:
            return self._crops(source)
        except ImageError as error:
            # Its traceback would hold the decoded image for as long as the error lasts.
            return type(error)(*error.args)

    def whole(self, images: Any) -> Pixels | None:
        """Those images as a batch, if they are one array that needs no work for each."""
        if (
            self.prepared
            and isinstance(images, np.ndarray)
            and images.size
            and self._fits(images, 1)
        ):
            return images[..., ::-1] if self.bgr else images
        return None

    def decode(self, source: Any) -> Image.Image:
        # Twice the target leaves the resize filter its usual work.
        at_least = 2 * self.preprocessing.resize if self.fast_decode and not self.finder else None
        return self.preprocessing.read(source, self.bgr, at_least)

    def faces(self, picture: Picture) -> list[Crop]:
        assert self.finder
        most = 1 if self.largest else None
        faces = self.finder().faces(picture, self.preprocessing, self.keep_crops, most)
        if self.largest and not faces:
            raise NoFaceError(
                "no face was found. If the image is a crop that is aligned already, "
                "pass aligned=True"
            )
        return [Crop(face.pixels, face) for face in faces]

    def _in_large(self, source: Any, finder: "FaceFinder") -> list[Crop]:
        try:
            photo = Photo(self.decode(source))
            release_freed_memory()  # Turning a photo upright leaves a copy behind.
            return self.faces(photo)
        finally:
            photo = None  # type: ignore[assignment]
            finder.yunet.release_memory()
            release_freed_memory()

    def _fits(self, array: Pixels, axis: int = 0) -> bool:
        size = self.preprocessing.size
        return array.shape[axis:] == (size, size, 3) and array.dtype == np.uint8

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
                return self.large.submit(self._in_large, source, self.finder()).result()
            return self.faces(Photo(self.decode(source)))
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
