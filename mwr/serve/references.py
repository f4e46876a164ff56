"""The pictures of a bundle's references, in the folder of `--images`."""

import logging
from collections import defaultdict
from pathlib import Path, PurePosixPath

from mwr.data.images.folders import images_under
from mwr.files import DIGEST, digest
from mwr.method.units import Rank
from mwr.runtime.predictor import Predictor
from mwr.serve.previews import small_jpeg

log = logging.getLogger(__name__)
_SIDE = 192


class ReferencePictures:
    """All are found at the start. A request only chooses among them, and never names a path."""

    def __init__(self, model: Predictor, folder: Path | None) -> None:
        manifest, self._read = model.manifest, model.manifest.preprocessing.read
        self._paths: dict[tuple[str, Rank], Path] = {}
        if folder is None:
            return
        arrays = model.backend.arrays
        wanted = set(zip(arrays["files"].tolist(), arrays["ranks"].tolist(), strict=True)) | {
            (reference.file, rank)
            for regressor in manifest.method.regressors
            for w in regressor.windows
            for reference, rank in ((w.lower_reference, w.lower), (w.upper_reference, w.upper))
        }
        by_name, digests = defaultdict(list), any(file.startswith(DIGEST) for file, _ in wanted)
        for path in images_under(folder):
            if digests:
                by_name[digest(path)] = [path]
            else:
                by_name[path.name].append(path)
        for file, place in wanted:
            rank, parts = manifest.units.rank(place), PurePosixPath(file).parts
            found = by_name[parts[-1]] if parts else []
            if len(found) > 1:
                found = [path for path in found if path.parts[-len(parts) :] == parts]
            if len(found) > 1:
                # A run keeps only the file's own name, which a folder for each rank can repeat.
                labels = {str(rank), *map(str.casefold, manifest.classes[place : place + 1])}
                found = [path for path in found if path.parent.name.casefold() in labels]
            if len(found) == 1:
                self._paths[file, rank] = found[0]
        log.info("%s has %d of the %d references' pictures", folder, len(self), len(wanted))

    def __len__(self) -> int:
        return len(self._paths)

    def thumbnail(self, file: str, rank: Rank) -> bytes | None:
        if (file, rank) not in self._paths:
            return None
        return small_jpeg(self._read(self._paths[file, rank], at_least=_SIDE), _SIDE)
