"""The faces in a label list's images: whether it has any, and their crops for training."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from msgspec import structs
from PIL import Image

from mwr.bundle.subject import FACES, PICTURES
from mwr.data.images.pictures import Photo, Size
from mwr.data.images.preprocessing import Preprocessing
from mwr.data.lists.samples import Sample
from mwr.data.lists.subsets import spread
from mwr.errors import InputError
from mwr.faces.alignment import lies_on_template
from mwr.faces.detection import FaceFinder
from mwr.files import writing
from mwr.method.arrays import Array
from mwr.progress import progress

log = logging.getLogger(__name__)

_IMAGES, _MOST_OF_THEM = 40, 0.8
# Animals, and patterns that look like a face, seldom reach this score.
_SURE = 0.8


@dataclass(frozen=True)
class Survey:
    images: int
    faces: list[tuple[Array, Size]]
    """Where one is found: the largest face's landmarks, and its image's size."""

    @property
    def subject(self) -> str:
        return FACES if len(self.faces) >= _MOST_OF_THEM * self.images else PICTURES

    def aligned(self, preprocessing: Preprocessing) -> bool:
        """Also where no face is found, since nothing could then be aligned."""
        crops = sum(lies_on_template(*each, preprocessing) for each in self.faces)
        return crops >= (1 + _MOST_OF_THEM) / 2 * len(self.faces)

    def with_own_template(self, preprocessing: Preprocessing) -> Preprocessing:
        """For crops that were all aligned in another way than ours."""
        if self.aligned(preprocessing):
            return preprocessing
        shares = [np.column_stack([at.real, at.imag]) / size for at, size in self.faces]
        template = tuple(map(tuple, np.median(shares, axis=0).round(3).tolist()))
        own = structs.replace(preprocessing, face_template=template)
        return own if self.aligned(own) else preprocessing

    def say(self, subject: str, aligned: bool) -> None:
        how = "faces, which are aligned already" if aligned else "faces, and aligns them itself"
        log.info(
            "%d of %d sampled images show a face. The model ranks %s. To change that, add "
            "--subject %s",
            *(len(self.faces), self.images),
            *((how, PICTURES) if subject == FACES else ("whole pictures", FACES)),
        )


def survey(samples: Sequence[Sample], finder: FaceFinder, preprocessing: Preprocessing) -> Survey:
    some, faces = spread(samples, _IMAGES), []
    for sample in some:
        photo = Photo(sample.load(preprocessing))
        if sure := [each for each in finder.search(photo) if each.score >= _SURE]:
            faces.append((max(sure, key=lambda each: np.prod(each.size)).landmarks, photo.size))
    return Survey(len(some), faces)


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
