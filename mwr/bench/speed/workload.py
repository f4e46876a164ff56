"""The images of a benchmark, as the encoder's arrays and as JPEG files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from mwr.data.images.loading import Pixels, load_image
from mwr.data.images.preprocessing import Preprocessing
from mwr.errors import ImageError
from mwr.runtime.backends.probe import synthetic_images

MOST_IMAGES, _MADE_UP = 256, 64


@dataclass(frozen=True)
class Workload:
    files: list[str]
    arrays: Pixels

    def rows(self, call: int, batch: int) -> list[int]:
        return [(call * batch + row) % len(self.files) for row in range(batch)]


def make_workload(paths: Sequence[str], preprocessing: Preprocessing, folder: Path) -> Workload:
    """Made-up images, and those in other formats, are saved as JPEG in `folder`."""
    sources: list[str | Image.Image] = list(paths)
    sources = sources or list(map(Image.fromarray, synthetic_images(_MADE_UP, 256)))
    files, arrays = [], []
    # Shuffled, since a slow model meets only the first few, and names often go by rank.
    for index in np.random.default_rng(0).permutation(len(sources)).tolist():
        source, copy = sources[index], folder / f"{index}.jpg"
        try:
            if not (isinstance(source, str) and source.lower().endswith((".jpg", ".jpeg"))):
                preprocessing.read(source).save(copy, quality=92)
                source = str(copy)
            arrays.append(preprocessing(load_image(source)))
        except ImageError as error:
            raise ImageError(f"{source}: {error}") from error
        files.append(source)
    return Workload(files, np.stack(arrays))
