"""A model of faces needs aligned crops from every list."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from mwr.data.images.preprocessing import Preprocessing
from mwr.data.lists.samples import Sample
from mwr.faces.detection import FaceFinder
from mwr.faces.lists import Survey, align_samples, survey
from mwr.faces.options import FaceOptions
from mwr.files import PathLike


@dataclass
class Aligner:
    """Keeps its crops in `folder`."""

    folder: Path
    preprocessing: Preprocessing
    detector: PathLike | None
    always: bool = False
    """Without this, a list of crops is taken as it is."""
    _crops: dict[Path, Sample | None] = field(default_factory=dict)

    @cached_property
    def _finder(self) -> FaceFinder:
        return FaceFinder(FaceOptions(detector=self.detector))

    def survey(self, samples: list[Sample]) -> Survey:
        return survey(samples, self._finder, self.preprocessing)

    def __call__(self, samples: list[Sample]) -> list[Sample]:
        """Those that show a face, each with the path of its crop."""
        if not self.always and self.survey(samples).aligned(self.preprocessing):
            return samples
        paths = [sample.path.resolve() for sample in samples]
        if new := {p: s for p, s in zip(paths, samples, strict=True) if p not in self._crops}:
            named = [replace(sample, fields={"source": str(path)}) for path, sample in new.items()]
            folder = self.folder / str(len(self._crops))
            found = align_samples(named, self._finder, self.preprocessing, folder)
            self._crops |= dict.fromkeys(new) | {Path(s.fields["source"]): s for s in found}
        crops = zip(samples, map(self._crops.get, paths), strict=True)
        return [replace(s, path=crop.path, original=crop.original) for s, crop in crops if crop]
