"""The whole form of a thin bundle, which is kept in the cache."""

import logging
import shutil
from contextlib import suppress
from pathlib import Path

from msgspec import structs

from mwr.bundle.manifest import MANIFEST, THIN_GRAPH, Recipe, write_manifest
from mwr.bundle.reader import Bundle
from mwr.bundle.thin.hub import download, tensors
from mwr.errors import BundleError, WriteError, require
from mwr.files import PathLike, atomic_folder, beside, cache_folder, checksum, writing
from mwr.onnx_runtime import import_onnxruntime

log = logging.getLogger(__name__)


def complete_bundle(bundle: PathLike, cache_dir: PathLike | None = None) -> Path:
    """Download what a thin bundle lacks, and return the folder of the whole one.

    A `Predictor` does this unasked. Call it to choose the moment, as when you build a container.
    `cache_dir` takes the place of the user's cache folder. Any other bundle is only checked.
    """
    (whole := open_whole(bundle, cache_dir)).verify()
    return whole.path


def open_whole(bundle: PathLike, cache_dir: PathLike | None = None) -> Bundle:
    """`complete_bundle`, which checks each file only when it is read."""
    source = Bundle(bundle)
    return _Completed(source, source.recipe, cache_dir) if source.recipe else source


class _Completed(Bundle):
    """It is written again when a part of it is missing or damaged."""

    def __init__(self, thin: Bundle, recipe: Recipe, cache_dir: PathLike | None) -> None:
        self._thin, self._recipe, self._cache_dir = thin, recipe, cache_dir
        cache = Path(cache_dir) if cache_dir else cache_folder()
        self._out = cache / "models" / checksum(thin.path / MANIFEST)[:12] / f"{thin.path.stem}.mwr"
        try:
            super().__init__(self._out)
        except BundleError:
            self._mend()

    def file(self, name: str) -> Path:
        with suppress(BundleError):
            return super().file(name)
        self._mend()
        return super().file(name)

    def _mend(self) -> None:
        """Several processes can ask at once. One writes it, and the others wait."""
        from filelock import FileLock

        try:
            with writing(self._out), FileLock(beside(self._out, ".lock")):
                try:
                    Bundle(self._out).verify()
                except BundleError:
                    self._write()
        except OSError as error:
            cause = (
                error
                if isinstance(error, WriteError)
                else f"{self._out} cannot be written: {error.strerror}"
            )
            raise WriteError(
                f"{cause}. Choose another cache with --cache-dir (cache_dir= in Python)"
            ) from error
        super().__init__(self._out)

    def _write(self) -> None:
        onnx, _ = require("onnx", "cpu"), import_onnxruntime()
        from mwr.graphs.fp16 import to_fp16
        from mwr.graphs.int8 import transformer_in_int8

        thin, recipe, sums = self._thin, self._recipe, {}
        log.warning(
            "The first use of %s downloads its encoder (%d MB), and writes the model into %s. If "
            "that is stopped, run the command again",
            *(thin.path.stem, recipe.megabytes, self._out),
        )
        path = download(
            recipe.repository, recipe.file, recipe.revision, recipe.sha256, self._cache_dir
        )
        graph, public = (
            onnx.load(thin.path / THIN_GRAPH),
            dict(tensors(path, set(recipe.keys.values()))),
        )
        for weight in graph.graph.initializer:
            if weight.name in recipe.keys:
                weight.raw_data = public[recipe.keys[weight.name]].tobytes()
        del public
        forms = {
            "fp32": lambda: graph,
            "fp16": lambda: to_fp16(graph),
            "int8": lambda: transformer_in_int8(graph, recipe.int8_layers, recipe.int8_offset),
        }
        with atomic_folder(self._out) as folder:
            for variant in thin.manifest.variants:
                onnx.save(forms[variant.precision](), path := folder / variant.encoders[0])
                sums[path.name] = checksum(path)
            for name in thin.files:
                shutil.copyfile(thin.file(name), folder / name)
            write_manifest(
                folder, structs.replace(thin.manifest, checksums=thin.manifest.checksums | sums)
            )
