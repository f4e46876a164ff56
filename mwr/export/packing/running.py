"""A packed file in ONNX Runtime, as a program in any language would run it."""

import json
import os
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image, ImageOps

from mwr.bundle.manifest import Manifest
from mwr.data.images.loading import Pixels
from mwr.data.images.pictures import Size
from mwr.errors import BackendError, BundleError
from mwr.files import PathLike
from mwr.method.arrays import Arrays
from mwr.onnx_runtime import cpu_session


def is_packed(path: PathLike) -> bool:
    return os.path.isfile(path)


class PackedFile:
    def __init__(self, model: Path | bytes, threads: int | None = None) -> None:
        try:
            self._session = cpu_session(model, threads)
            stored = self._session.get_modelmeta().custom_metadata_map
            self.manifest = msgspec.convert(json.loads(stored["manifest"]), Manifest)
            self.precision: str = json.loads(stored["precision"])
        except (BackendError, KeyError, ValueError, msgspec.ValidationError) as error:
            if isinstance(model, bytes):
                raise
            raise BundleError(
                f"{model} is neither a bundle's folder nor a file that this release has packed"
            ) from error
        (self._input,) = self._session.get_inputs()
        self._names = [each.name for each in self._session.get_outputs()]
        self.takes_photos, self.finds_faces = self._input.name == "photo", "box" in self._names
        height, width = self._input.shape[:2]
        self.frame: Size | None = (width, height) if isinstance(height, int) else None
        """For a fixed file."""
        self.rows: int | None = self._session.get_outputs()[0].shape[0] if self.frame else None

    def __call__(self, pixels: Pixels) -> Arrays:
        """Its outputs, without a fixed file's unused rows."""
        outputs = self._session.run(self._names, {self._input.name: pixels})
        found = dict(zip(self._names, outputs, strict=True))
        found["unfamiliar"] = found["unfamiliar"].astype(bool)
        return {k: each[found["score"] > 0] for k, each in found.items()} if self.frame else found

    def fitted(self, photo: Image.Image) -> Pixels:
        """For a fixed file: at the top left of a black frame, and reduced if it is larger."""
        if not self.frame:
            return np.asarray(photo)
        if photo.width > self.frame[0] or photo.height > self.frame[1]:
            photo = ImageOps.contain(photo, self.frame)
        return np.asarray(photo.crop((0, 0, *self.frame)))
