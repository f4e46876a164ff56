"""A model that was trained with --faces needs aligned crops from every list."""

from dataclasses import replace
from pathlib import Path

from mwr.data.labels import Sample
from mwr.export.source import Source
from mwr.faces.detection import FaceFinder
from mwr.files import PathLike
from mwr.train.aligned import align_samples


def align_lists(
    source: Source, held: list[Sample], run: Path, folder: Path, detector: PathLike | None
) -> tuple[Source, list[Sample]]:
    """Align the images of lists other than the run's own, which has crops already."""
    lists = [*source.references, held]
    raw = {
        s.path: s
        for each in lists
        for s in each
        if not s.path.resolve().is_relative_to(run.resolve())
    }
    if not raw:
        return source, held
    numbered = [replace(sample, fields={"source": str(path)}) for path, sample in raw.items()]
    crops = align_samples(
        numbered, FaceFinder(detector), source.config.preprocessing, folder / "faces"
    )
    crop_of = {Path(crop.fields["source"]): crop.path for crop in crops}
    *references, held = (
        [
            replace(s, path=crop_of.get(s.path, s.path))
            for s in each
            if s.path in crop_of or s.path not in raw
        ]
        for each in lists
    )
    windows = [source.task.windows(i, (s.rank for s in own)) for i, own in enumerate(references)]
    return replace(source, references=references, windows=windows), held
