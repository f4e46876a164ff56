"""Frames that are already on the GPU, by way of `__cuda_array_interface__` or DLPack."""

import ctypes
import math
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from PIL import Image

from mwr.data.images.decoding import check_size
from mwr.data.images.loading import Pixels
from mwr.data.images.pictures import SAME_COLOURS, Layout, Photo, Region, Size
from mwr.errors import ImageError, first_line
from mwr.method.arrays import Array

_LEGACY_STREAM = 1
# DLPack's numbers for CUDA's plain and managed memory, and for uint8 as (kind, bits, lanes).
_DLPACK_CUDA, _DLPACK_UINT8 = (2, 13), (1, 8, 1)


class CudaArray(Protocol):
    """An array on a GPU that has `__cuda_array_interface__`, such as CuPy's."""

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...


class DLPackArray(Protocol):
    """An array that DLPack can share, such as a PyTorch tensor on a GPU or on the CPU."""

    def __dlpack_device__(self) -> tuple[Any, int]: ...


@dataclass(eq=False)
class DeviceFrame:
    """A `Picture` in a GPU's memory. What needs its pixels on the host downloads it, once."""

    address: int
    size: Size
    strides: tuple[int, int, int]
    """In bytes: down, across, and from red to green."""
    owner: object
    """Keeps the memory alive."""
    download: Callable[[range], Pixels]
    tone: Array | None = None
    """For a face's crop: its `quality.Tone`, which has arrived once the crop has been read."""
    _photo: Photo | None = field(default=None, init=False)

    @property
    def span(self) -> range:
        """The addresses of its bytes."""
        lasts = self.size[1] - 1, self.size[0] - 1, 2
        ways = [last * stride for last, stride in zip(lasts, self.strides, strict=True)]
        first = self.address + sum(min(0, way) for way in ways)
        return range(first, first + sum(map(abs, ways)) + 1)

    def is_input(self, side: int) -> bool:
        """Whether an encoder of that size can read it as it lies."""
        return self.size == (side, side) and self.strides == (3 * side, 3, 1)

    def as_bgr(self) -> "DeviceFrame":
        down, across, channel = self.strides
        address, strides = self.address + 2 * channel, (down, across, -channel)
        return DeviceFrame(address, self.size, strides, self, self.download)

    def layout(self) -> Layout:
        (down, across, channel), first = self.strides, self.address - self.span.start
        channels = [(first + n * channel, down, across, *self.size[::-1]) for n in range(3)]
        return Layout([self.span], channels, SAME_COLOURS)

    def part(self, region: Region, size: Size) -> Pixels:
        return self._on_host().part(region, size)

    def sketch(self, step: int) -> None:
        """To search all of it on the GPU costs less than to download it."""

    def image(self) -> Image.Image:
        return self._on_host().image()

    def __array__(self, *_: object, **__: object) -> Pixels:
        return np.asarray(self.image())

    def _on_host(self) -> Photo:
        if self._photo is None:
            shape, first = (*self.size[::-1], 3), self.address - self.span.start
            self._photo = Photo(
                np.ndarray(shape, np.uint8, self.download(self.span), first, self.strides)
            )
        return self._photo


@dataclass(frozen=True)
class DeviceArray:
    """Another library's frame, or with `batched` its batch of frames."""

    source: Any
    interface: dict[str, Any] | None
    """Its `__cuda_array_interface__`, or None to use DLPack."""
    batched: bool

    def read(
        self,
        gpu: int,
        stream: int,
        gpu_of: Callable[[int], int],
        download: Callable[[range], Pixels],
    ) -> tuple[list[DeviceFrame], int | None]:
        """The frames, and the stream that may still be writing them, for `stream` to wait for.

        Through DLPack the other library makes `stream` wait, and no stream is returned.
        `gpu_of` finds an address's GPU, for a library that does not name it.
        """
        interface, owner, producer, own = self.interface, self.source, None, gpu
        if hasattr(owner, "__dlpack_device__"):
            own = owner.__dlpack_device__()[1]
        elif interface and interface["data"][0]:
            own = gpu_of(interface["data"][0])
        if own != gpu:
            raise ImageError(f"the frames are on cuda:{own} and the predictor is on cuda:{gpu}")
        if interface is None:
            interface, owner = _from_dlpack(self.source, stream)
        else:
            # PyCUDA and Numba name no stream while their work is still on the default one.
            producer = interface.get("stream") or _LEGACY_STREAM
        size, (step, *strides) = _geometry(interface, self.batched)
        count, start = interface["shape"][0] if self.batched else 1, interface["data"][0]
        about = size, (strides[0], strides[1], strides[2]), owner, download
        return [DeviceFrame(start + row * step, *about) for row in range(count)], producer


def _geometry(interface: dict[str, Any], batched: bool) -> tuple[Size, list[int]]:
    """A frame's size, and the strides to the next frame, row, column and channel."""
    given = tuple(interface["shape"])
    strides = interface.get("strides") or [math.prod(given[n + 1 :]) for n in range(len(given))]
    axes = [(1, 0)] * (not batched) + list(zip(given, strides, strict=True))
    # PyTorch's own images have their channels first.
    if len(axes) == 4 and axes[1][0] <= 4 < axes[3][0]:
        axes.append(axes.pop(1))
    if interface["typestr"][1:] != "u1" or len(axes) != 4 or axes[3][0] not in (1, 3, 4):
        raise ImageError(
            f"frames on the GPU must be uint8 of shape ({'N, ' * batched}H, W, 3), "
            f"not {interface['typestr']} of {given}"
        )
    check_size(axes[2][0], axes[1][0])
    steps = [stride for _, stride in axes[:3]] + [axes[3][1] * (axes[3][0] > 1)]
    return (axes[2][0], axes[1][0]), steps


def device_array(source: Any, batched: bool) -> DeviceArray | None:
    """None if `source` is not on a GPU.

    Call it and `read` on the thread that made the frames: a library's current stream is a
    property of the thread.
    """
    with _on_its_gpu(source):
        interface = getattr(source, "__cuda_array_interface__", None)
    # PyTorch's interface is version 2, so only DLPack tells of its side streams.
    if (
        (interface is None or interface.get("version", 0) < 3)
        and hasattr(source, "__dlpack_device__")
        and source.__dlpack_device__()[0] in _DLPACK_CUDA
    ):
        return DeviceArray(source, None, batched)
    return None if interface is None else DeviceArray(source, interface, batched)


def _on_its_gpu(source: Any) -> AbstractContextManager[Any]:
    """PyTorch and CuPy tell only of their current GPU, so make that the array's own."""
    if (torch := sys.modules.get("torch")) and isinstance(source, torch.Tensor):
        switch: Any = torch.cuda.device_of(source)
    else:
        switch = getattr(source, "device", None)
    return switch if isinstance(switch, AbstractContextManager) else nullcontext()


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("kind", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _from_dlpack(source: Any, stream: int) -> tuple[dict[str, Any], object]:
    """The array in the terms of `__cuda_array_interface__`, and the capsule that keeps it alive."""
    try:
        with _on_its_gpu(source):
            capsule = source.__dlpack__(stream=stream)
    except BufferError as error:
        raise ImageError(f"the frames cannot be shared by DLPack: {first_line(error)}") from error
    tensor = _DLTensor.from_address(_capsule_pointer(capsule, b"dltensor"))
    is_uint8 = (tensor.kind, tensor.bits, tensor.lanes) == _DLPACK_UINT8
    kind = {0: "int", 1: "uint", 2: "float"}.get(tensor.kind, "a type of width ")
    return {
        "typestr": "|u1" if is_uint8 else f"{kind}{tensor.bits}",
        "shape": tensor.shape[: tensor.ndim],
        "strides": tensor.strides[: tensor.ndim] if tensor.strides else None,
        "data": ((tensor.data or 0) + tensor.byte_offset, True),
    }, capsule
