"""Frames that are already on the GPU, by way of `__cuda_array_interface__`."""

from dataclasses import dataclass
from typing import Any, Protocol

from mwr.errors import ImageError

_LEGACY_STREAM = 1


class CudaArray(Protocol):
    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...


@dataclass(frozen=True)
class DeviceFrame:
    address: int
    stream: int | None
    """The stream that may still be writing it."""
    owner: object
    """Keeps the memory alive."""


def on_device(source: object) -> bool:
    return hasattr(source, "__cuda_array_interface__")


def device_frames(source: Any, size: int, dimensions: int) -> list[DeviceFrame]:
    about = source.__cuda_array_interface__
    shape, strides = tuple(about["shape"]), about.get("strides")
    if about["typestr"][1:] != "u1" or len(shape) != dimensions or shape[-3:] != (size, size, 3):
        wanted = f"({'N, ' * (dimensions - 3)}{size}, {size}, 3)"
        raise ImageError(
            f"frames on the GPU must be uint8 of shape {wanted}, not {about['typestr']} of {shape}"
        )
    if strides and tuple(strides[-3:]) != (3 * size, 3, 1):
        raise ImageError("each frame on the GPU must be contiguous")
    step = strides[0] if strides else 3 * size * size
    # Before version 3, as in PyTorch, the interface names no stream: take the default one.
    stream = about.get("stream", None if about.get("version", 0) >= 3 else _LEGACY_STREAM)
    count = shape[0] if dimensions == 4 else 1
    return [DeviceFrame(about["data"][0] + row * step, stream, source) for row in range(count)]
