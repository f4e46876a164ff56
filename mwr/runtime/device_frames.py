"""Frames that are already on the GPU, by way of `__cuda_array_interface__` or DLPack."""

import ctypes
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Protocol

from mwr.errors import ImageError, first_line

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


@dataclass(frozen=True)
class DeviceFrame:
    address: int
    owner: object
    """Keeps the memory alive."""


@dataclass(frozen=True)
class DeviceArray:
    """Another library's frame, or with `batched` its batch of frames."""

    source: Any
    interface: dict[str, Any] | None
    """Its `__cuda_array_interface__`, or None to use DLPack."""
    batched: bool

    def read(
        self, size: int, gpu: int, stream: int, gpu_of: Callable[[int], int]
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
        shape, strides = tuple(interface["shape"]), interface.get("strides")
        if interface["typestr"][1:] != "u1" or shape[self.batched :] != (size, size, 3):
            raise ImageError(
                f"frames on the GPU must be uint8 of shape ({'N, ' * self.batched}{size}, {size}, "
                f"3), not {interface['typestr']} of {shape}"
            )
        if strides and tuple(strides[-3:]) != (3 * size, 3, 1):
            raise ImageError("each frame on the GPU must be contiguous")
        step, count = strides[0] if strides else 3 * size * size, shape[0] if self.batched else 1
        frames = [DeviceFrame(interface["data"][0] + row * step, owner) for row in range(count)]
        return frames, producer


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
