"""A model that was trained with --faces needs aligned crops from every list."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from mwr.data.labels import Sample
from mwr.data.preprocessing import Preprocessing
from mwr.faces.detection import FaceFinder
from mwr.faces.options import FaceOptions
from mwr.faces.samples import align_samples
from mwr.files import PathLike


@dataclass
class Aligner:
    """Keeps its crops in `folder`. The images in the folder `run` are crops already."""

    run: Path
    folder: Path
    preprocessing: Preprocessing
    detector: PathLike | None
    _crops: dict[Path, Path | None] = field(default_factory=dict)

    def __call__(self, samples: list[Sample]) -> list[Sample]:
        """Those that show a face, each with the path of its crop."""
        paths = [sample.path.resolve() for sample in samples]
        self._crops |= {path: path for path in paths if path.is_relative_to(self.run.resolve())}
        new = {p: s for p, s in zip(paths, samples, strict=True) if p not in self._crops}
        if new:
            folder, finder = (
                self.folder / str(len(self._crops)),
                FaceFinder(FaceOptions(detector=self.detector)),
            )
            named = [replace(sample, fields={"source": str(path)}) for path, sample in new.items()]
            found = align_samples(named, finder, self.preprocessing, folder)
            self._crops |= dict.fromkeys(new) | {Path(s.fields["source"]): s.path for s in found}
        crops = map(self._crops.get, paths)
        return [replace(s, path=crop) for s, crop in zip(samples, crops, strict=True) if crop]
