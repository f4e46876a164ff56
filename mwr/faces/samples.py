"""Aligned face crops for training, made just as `predict_faces` makes them."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs
from PIL import Image

from mwr.data.labels import Sample
from mwr.data.pictures import Photo
from mwr.data.preprocessing import Preprocessing
from mwr.errors import InputError
from mwr.faces.detection import FaceFinder
from mwr.files import writing
from mwr.progress import progress

log = logging.getLogger(__name__)


def align_samples(
    samples: Sequence[Sample], finder: FaceFinder, preprocessing: Preprocessing, folder: Path
) -> list[Sample]:
    """Save each image's largest face in `folder`. Images with none are named and left out."""
    folder.mkdir(parents=True)
    aligned: list[Sample] = []
    # All of the template's square, with room for augmentation.
    whole = structs.replace(
        preprocessing, size=2 * preprocessing.resize, resize=2 * preprocessing.resize
    )
    for sample in progress(samples, "aligning faces"):
        if faces := finder.faces(Photo(sample.load(preprocessing)), whole, True, 1):
            path = folder / f"{len(aligned)}-{sample.path.stem[:60]}.png"
            with writing(path):
                Image.fromarray(faces[0].pixels).save(path, compress_level=1)
            aligned.append(replace(sample, path=path, original=sample.origin))
        else:
            log.warning("No face in row %d, %s: it is left out", sample.row, sample.name)
    if not aligned:
        raise InputError(
            f"no face was found in any of {len(samples)} images: add --subject pictures"
        )
    return aligned
