"""Where the whole form of a thin bundle is. Only its first use imports what writes it."""

from pathlib import Path

from filelock import FileLock

from mwr.bundle.manifest import MANIFEST, is_bundle
from mwr.bundle.reader import Bundle
from mwr.errors import require
from mwr.files import beside, cache_folder, checksum, writing
from mwr.onnx_runtime import import_onnxruntime


def whole_bundle(thin: Path) -> Path:
    """Several processes can ask at once. One writes it, and the others wait."""
    out = cache_folder() / "models" / checksum(thin / MANIFEST)[:12] / f"{thin.stem}.mwr"
    if not _is_whole(out):
        require("onnx", "cpu")
        import_onnxruntime()
        from mwr.export.thin import complete

        with writing(out), FileLock(beside(out, ".lock")):
            if not _is_whole(out):
                complete(thin, out)
    return out


def _is_whole(path: Path) -> bool:
    """A program that cleans caches may have removed a file."""
    return is_bundle(path) and all((path / n).exists() for n in Bundle(path).manifest.checksums)
