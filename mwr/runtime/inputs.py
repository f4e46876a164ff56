"""From what a caller passes to batches of crops.

Taking the images runs on the caller's thread, and does only what cannot wait. Other threads decode
them and find their faces.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, count, islice
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from mwr.data.images.loading import Pixels, plain_source
from mwr.data.images.preprocessing import Preprocessing
from mwr.errors import ImageError
from mwr.runtime.crops import Crop, Cropper
from mwr.runtime.device_frames import DeviceArray, DeviceFrame, device_array
from mwr.runtime.ranker import Crops, Ranker
from mwr.runtime.results.chances import Extras
from mwr.runtime.results.prediction import Prediction
from mwr.runtime.scheduling.call_guard import CallGuard
from mwr.runtime.scheduling.prefetch import prefetch

T = TypeVar("T")
Chunk = list[Any] | Pixels

_IN_MEMORY = (np.ndarray, list, tuple)
_ENCODED = (str, os.PathLike, bytes, bytearray, memoryview)
_ON_HOST = (np.ndarray, *_ENCODED, Image.Image, ImageError)
_BATCHES_IN_FLIGHT = 2


class Feeder:
    def __init__(
        self, ranker: Ranker, preprocessing: Preprocessing, threads: int, calls: CallGuard
    ) -> None:
        self._ranker, self.preprocessing, self._threads, self._calls = (
            ranker,
            preprocessing,
            threads,
            calls,
        )
        self._decoders = ThreadPoolExecutor(threads, "mwr-decode")
        self.large = ThreadPoolExecutor(max(1, threads // 2), "mwr-decode-large")

    def results(
        self, images: Any, cropper: Cropper, trace: bool, extras: Extras
    ) -> Iterator[list[Prediction] | ImageError]:
        """Each image's predictions, or its error."""

        def rank(chunk: Chunk, _: int) -> list[list[Prediction] | ImageError]:
            ready = self._cropped(chunk, cropper)
            groups = [each if isinstance(each, list) else [] for each in ready]
            found = zip(ready, self._ranker.predictions(groups, trace, extras), strict=True)
            return [each if isinstance(each, ImageError) else own for each, own in found]

        return chain.from_iterable(self._batches(rank, images, cropper))

    def strictly(self, work: Callable[[Crops], T], images: Any, cropper: Cropper) -> list[T]:
        """`work` for each batch, with a crop for each image. Any image's error is raised."""

        def attempt(chunk: Chunk, first: int) -> T:
            if (whole := cropper.whole(chunk)) is not None:
                return work(whole)
            crops = []
            for number, each in enumerate(self._cropped(chunk, cropper), first):
                if isinstance(each, ImageError):
                    raise type(each)(f"image {number} of the batch: {each}") from each
                crops.append(each[0])
            return work(crops)

        if parts := list(self._batches(attempt, images, cropper)):
            return parts
        with self._calls:
            return [work([])]

    def _batches(
        self, work: Callable[[Chunk, int], T], images: Any, cropper: Cropper
    ) -> Iterator[T]:
        """`work` for each chunk and its first image's number. Several overlap, each on a thread."""
        size = self._ranker.max_batch
        # Photos take long, so a few for each thread are enough, and the first come sooner.
        size = min(size, 8 * self._threads) if cropper.finds_faces else size
        chunks = zip(self.chunks(images, size), count(0, size))
        first = list(islice(chunks, 2))

        def guarded(chunk: tuple[Chunk, int]) -> T:
            with self._calls:
                return work(*chunk)

        # On a CPU only decoding can overlap with the model.
        if len(first) < 2 or (cropper.prepared and self._ranker.backend.setup.device == "cpu"):
            return map(guarded, chain(first, chunks))
        return prefetch(guarded, chain(first, chunks), _BATCHES_IN_FLIGHT)

    def _cropped(self, chunk: Chunk, cropper: Cropper) -> list[list[Crop] | ImageError]:
        on_gpu = isinstance(chunk[0], DeviceFrame) and not cropper.finds_faces
        quick = len(chunk) == 1 or cropper.prepared or on_gpu
        return list((map if quick else self._decoders.map)(cropper, chunk))

    def close(self) -> None:
        self._decoders.shutdown()
        self.large.shutdown()

    def one(self, image: Any, copy: bool = False) -> Any:
        """The image, or its error. With `copy`, later changes to the original do not reach it."""
        try:
            if not isinstance(image, _ON_HOST):
                if array := device_array(image, batched=False):
                    return self._frames(array, copy)[0]
                image = plain_source(image)
            return self._copy(image) if copy else image
        except ImageError as error:
            return error

    def chunks(self, images: Iterable[Any], count: int) -> Iterator[Chunk]:
        """At most `count` images at a time. An array of images stays an array."""
        if not isinstance(images, _IN_MEMORY):
            if isinstance(images, (*_ENCODED, Image.Image)) or hasattr(images, "read"):
                raise ImageError("expected a list of images and got one: use predict()")
            if array := device_array(images, batched=True):
                frames = self._frames(array, False)
                return (frames[at : at + count] for at in range(0, len(frames), count))
            images = plain_source(images)
        if isinstance(images, np.ndarray) and images.dtype.kind in "uif":
            if images.ndim != 4:
                raise ImageError(
                    f"a batch array has shape (N, H, W, 3), not {images.shape}: "
                    "for one image use predict()"
                )
            return (images[at : at + count] for at in range(0, len(images), count))
        # Any other iterable may fill the same buffer again for its next frame, as a camera does.
        copy = type(images) not in _IN_MEMORY
        taken = (self.one(image, copy) for image in images)
        return iter(lambda: list(islice(taken, count)), [])

    def _frames(self, array: DeviceArray, copy: bool) -> list[DeviceFrame]:
        with self._calls:
            return self._ranker.backend.frames(array, copy)

    def _copy(self, image: Any) -> Any:
        image = self.preprocessing.read(image) if isinstance(image, Image.Image) else image
        if isinstance(image, np.ndarray | Image.Image):
            return image.copy()
        return bytes(image) if isinstance(image, bytearray | memoryview) else image
