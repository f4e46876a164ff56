"""How a batch's images reach its slot on the device."""

import mmap
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from mwr.data.images import Pixels
from mwr.runtime.backends.cuda.layer import Cuda
from mwr.runtime.backends.cuda.runner import Buffer
from mwr.runtime.backends.interface import Batch
from mwr.runtime.device_frames import DeviceArray, DeviceFrame

# A large batch goes up in pieces, each while the next is copied to pinned memory.
_FRAMES_PER_UPLOAD = 16


@dataclass(frozen=True)
class Slot:
    """What a batch in flight owns. Its stream carries the upload, and the host waits on it."""

    index: int
    pinned: Pixels
    images: Buffer
    stream: int


class Loader:
    def __init__(self, cuda: Cuda, gpu: int, size: int, max_batch: int) -> None:
        self._cuda, self._gpu, self._size, self._max_batch = cuda, gpu, size, max_batch
        self._frame_bytes = 3 * size * size
        # Other libraries' streams lead into this one, and a slot's stream follows it.
        self._inbox = cuda.stream()
        self._lent: list[range] = []
        self._spare: list[int] = []
        self._lock = threading.Lock()

    def new_slot(self, index: int) -> Slot:
        cuda, shape = self._cuda, (self._max_batch, self._size, self._size, 3)
        length = self._max_batch * self._frame_bytes
        images = Buffer(cuda.allocate(length), shape)
        return Slot(index, cuda.pinned(length).reshape(shape), images, cuda.stream())

    def fill(self, slot: Slot, images: Batch) -> bool:
        """Queue the copies on the slot's stream. The images must stay until those are done.

        Returns False for one host image, which is left in the slot's pinned memory for a CUDA
        graph to upload: a copy and an event of its own would cost more than they overlap.
        """
        first = images[0]
        if isinstance(first, DeviceFrame):
            self._copy_frames(slot, cast("Sequence[DeviceFrame]", images))
        elif len(images) == 1:
            slot.pinned[0] = first
            return False
        elif isinstance(images, np.ndarray) and self._is_lent(images):
            self._cuda.upload(slot.images.address, images, slot.stream)
        else:
            self._upload_in_pieces(slot, cast("Sequence[Pixels]", images))
        return True

    def lend(self, count: int) -> Pixels:
        """The memory is NumPy's and not the driver's, so an array that outlives us is safe."""
        length, page = count * self._frame_bytes, mmap.PAGESIZE
        memory = np.zeros(length + 2 * page, np.uint8)
        pages = memory[-memory.ctypes.data % page :][: length + -length % page]
        self._cuda.pin(pages)
        self._lent.append(range(pages.ctypes.data, pages.ctypes.data + length))
        return pages[:length].reshape(count, self._size, self._size, 3)

    def accept(self, array: DeviceArray, copy: bool) -> list[DeviceFrame]:
        """`Backend.frames`."""
        # In the app's own context, since the other library may call CUDA.
        frames, producer = array.read(self._size, self._gpu, self._inbox, self._cuda.gpu_of)
        with self._cuda.current():
            if producer:
                self._cuda.follow(self._inbox, producer)
            if not copy:
                return frames
            copies = [self._copy_of(frame) for frame in frames]
            # DLPack names no stream of the producer's that could wait in the host's place.
            self._cuda.wait(self._inbox)
        return copies

    def _is_lent(self, images: Pixels) -> bool:
        address = images.ctypes.data
        return images.flags.c_contiguous and any(address in block for block in self._lent)

    def _upload_in_pieces(self, slot: Slot, images: Sequence[Pixels]) -> None:
        for start in range(0, len(images), _FRAMES_PER_UPLOAD):
            piece = images[start : start + _FRAMES_PER_UPLOAD]
            pinned = slot.pinned[start : start + len(piece)]
            if isinstance(piece, np.ndarray):
                pinned[:] = piece
            else:
                np.stack(piece, out=pinned)
            self._cuda.upload(slot.images.address + start * self._frame_bytes, pinned, slot.stream)

    def _copy_frames(self, slot: Slot, frames: Sequence[DeviceFrame]) -> None:
        """Neighbours in memory go in one copy."""
        self._cuda.follow(slot.stream, self._inbox)
        start, size = 0, self._frame_bytes
        for end in range(1, len(frames) + 1):
            if end == len(frames) or frames[end].address != frames[end - 1].address + size:
                target, source = slot.images.address + start * size, frames[start].address
                self._cuda.copy(target, source, (end - start) * size, slot.stream)
                start = end

    def _copy_of(self, frame: DeviceFrame) -> DeviceFrame:
        """In memory of our own, which is used again once the copy has been dropped."""
        size = self._frame_bytes
        with self._lock:
            if not self._spare:
                block = self._cuda.allocate(self._max_batch * size)
                self._spare += range(block, block + self._max_batch * size, size)
            kept = DeviceFrame(self._spare.pop(0), None)
        weakref.finalize(kept, self._spare.append, kept.address)
        self._cuda.copy(kept.address, frame.address, size, self._inbox)
        return kept
