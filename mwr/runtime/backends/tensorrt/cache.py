"""Engines and compiled kernels on disk, each named by a hash of all that shaped it."""

import hashlib
from pathlib import Path

from mwr.errors import BackendError
from mwr.files import PathLike, atomic_file, cache_folder
from mwr.runtime.backends.cuda.plan import Graph
from mwr.runtime.backends.tensorrt.builder import BuildSettings
from mwr.runtime.backends.tensorrt.library import Library


class EngineCache:
    def __init__(self, folder: PathLike | None, library: Library, settings: BuildSettings) -> None:
        self.folder = Path(folder) if folder else cache_folder()
        self._key = str(library), settings

    def engine_path(self, graph: Graph) -> Path:
        return self.path(".engine", graph.checksum, graph.shapes)

    def path(self, suffix: str, *key: object) -> Path:
        digest = hashlib.sha256(repr((*self._key, *key)).encode()).hexdigest()
        return self.folder / f"{digest[:32]}{suffix}"

    def read(self, path: Path) -> bytes | None:
        """A cached file, if it is whole. TensorRT can crash on one that is not."""
        try:
            data, digest = path.read_bytes(), path.with_suffix(".sha256").read_bytes()
        except OSError:
            return None
        return data if hashlib.sha256(data).hexdigest().encode() == digest else None

    def write(self, path: Path, data: bytes) -> None:
        digest = hashlib.sha256(data).hexdigest().encode()
        try:
            for place, content in ((path, data), (path.with_suffix(".sha256"), digest)):
                with atomic_file(place) as scratch:
                    scratch.write_bytes(content)
        except OSError as error:
            raise BackendError(
                f"the engine cache {self.folder} cannot be written ({error.strerror}): "
                "choose another with --cache-dir"
            ) from error
