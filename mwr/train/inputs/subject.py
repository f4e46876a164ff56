"""What a run is for: found from its images, unless it is told or has begun already."""

from collections.abc import Sequence
from dataclasses import asdict, replace

from mwr.bundle.subject import FACES, PICTURES
from mwr.data.images.preprocessing import Preprocessing
from mwr.data.lists.samples import Sample
from mwr.errors import MissingExtraError
from mwr.faces.detection import FaceFinder
from mwr.faces.lists import survey
from mwr.faces.options import FaceOptions
from mwr.files import PathLike
from mwr.train.settings import Settings


def as_begun(settings: Settings, begun: Settings) -> Settings:
    """A run that goes on keeps what was found at its start."""
    found = {
        key: getattr(settings, key) or getattr(begun, key) for key in ("subject", "label", "unit")
    }
    return replace(
        settings, **found, faces=settings.faces or (begun.faces and found["subject"] == FACES)
    )


def with_subject(
    settings: Settings,
    samples: Sequence[Sample],
    preprocessing: Preprocessing,
    label: str,
    detector: PathLike | None,
) -> Settings:
    """Faces that are not aligned yet turn on the setting `faces`."""
    subject, align = FACES if settings.faces else settings.subject, settings.faces
    if not align and subject != PICTURES:
        try:
            found = survey(samples, FaceFinder(FaceOptions(detector=detector)), preprocessing)
        except MissingExtraError as error:
            raise MissingExtraError(f"{error}, or add --subject pictures") from error
        subject = subject or found.subject
        align = subject == FACES and not found.aligned(preprocessing)
        found.say(subject, not align)
    return replace(settings, **asdict(settings.over(subject, label)), faces=align)
