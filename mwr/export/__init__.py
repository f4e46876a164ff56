"""From a checkpoint to a verified bundle, and from a bundle to other forms."""

from typing import TYPE_CHECKING, Any

from mwr.errors import require
from mwr.runtime.backends.onnxruntime.package import import_onnxruntime

if TYPE_CHECKING:
    from mwr.export.exporter import export
    from mwr.export.packing import pack

__all__ = ["export", "pack"]

_HOMES = {
    "export": ("mwr.export.exporter", "train", ("torch", "onnxscript")),
    "pack": ("mwr.export.packing", "pack", ("onnx",)),
}


def __getattr__(name: str) -> Any:
    """Each is imported on first use, since `pack` needs no PyTorch."""
    if name not in _HOMES:
        raise AttributeError(name)
    home, extra, needs = _HOMES[name]
    for module in needs:
        require(module, extra)
    import_onnxruntime()
    return getattr(require(home, extra), name)
