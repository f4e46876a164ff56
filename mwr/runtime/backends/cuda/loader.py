"""How a batch's images reach its slot on the device."""

import mmap
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import cast

import numpy as np

from mwr.data.images.loading import Pixels
from mwr.data.images.pictures import Size
from mwr.errors import MWRError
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
        self.inbox = cuda.stream()
        self._lent: list[range] = []
        self.closed = False
        self._copies = self.new_pool()

    def new_pool(self) -> "Pool":
        return Pool(self._cuda, self._frame_bytes, self._max_batch, self._download)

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
        if isinstance(images, list) and any(isinstance(each, DeviceFrame) for each in images):
            self._copy_frames(slot, images)
        elif len(images) == 1:
            slot.pinned[0] = images[0]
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
        frames, producer = array.read(self._gpu, self.inbox, self._cuda.gpu_of, self._download)
        with self._cuda.current():
            if producer:
                self._cuda.follow(self.inbox, producer)
            if not copy:
                return frames
            copies = [self._copy_of(frame) for frame in frames]
            # DLPack names no stream of the producer's that could wait in the host's place.
            self._cuda.wait(self.inbox)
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

    def _copy_frames(self, slot: Slot, frames: Sequence[DeviceFrame | Pixels]) -> None:
        """Neighbours in memory go in one copy. An image on the host is uploaded by itself."""
        self._cuda.follow(slot.stream, self.inbox)
        size, done = self._frame_bytes, 0
        shifts = (
            each.address - row * size if isinstance(each, DeviceFrame) else None
            for row, each in enumerate(frames)
        )
        for shift, run in groupby(shifts):
            rows, target = slice(done, done + len(list(run))), slot.images.address + done * size
            if shift is None:
                np.stack(frames[rows], out=slot.pinned[rows])
                self._cuda.upload(target, slot.pinned[rows], slot.stream)
            else:
                self._cuda.copy(target, shift + done * size, (rows.stop - done) * size, slot.stream)
            done = rows.stop

    def _copy_of(self, frame: DeviceFrame) -> DeviceFrame:
        span = frame.span
        kept = self._copies.frame(frame.size, frame.strides, len(span), frame.address - span.start)
        self._cuda.copy(kept.span.start, span.start, len(span), self.inbox)
        return kept

    def _download(self, span: range) -> Pixels:
        if self.closed:
            raise MWRError("this frame was on the GPU, and its Predictor is closed")
        pixels = np.empty(len(span), np.uint8)
        with self._cuda.current():
            self._cuda.download(pixels, span.start, self.inbox)
            self._cuda.wait(self.inbox)
        return pixels


class Pool:
    """Memory for frames that one stream writes. It is used again once a frame has been dropped."""

    def __init__(
        self, cuda: Cuda, crop_bytes: int, crops: int, download: Callable[[range], Pixels]
    ) -> None:
        self._cuda, self._crop_bytes, self._crops, self._download = (
            cuda,
            crop_bytes,
            crops,
            download,
        )
        self._spare, self._lock = defaultdict[int, list[int]](list), threading.Lock()

    def frame(
        self, size: Size, strides: tuple[int, int, int], length: int, first: int = 0
    ) -> DeviceFrame:
        """Crops lie side by side. Other frames get a power of two, so that few sizes serve all."""
        is_crop = length == self._crop_bytes
        room, count = (length, self._crops) if is_crop else (1 << length.bit_length(), 1)
        with self._lock:
            if not (spare := self._spare[room]):
                block = self._cuda.allocate(count * room)
                spare += range(block, block + count * room, room)
            address = spare.pop(0)
        frame = DeviceFrame(address + first, size, strides, None, self._download)
        weakref.finalize(frame, spare.append, address)
        return frame
