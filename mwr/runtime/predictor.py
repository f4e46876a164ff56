"""`Predictor`: a bundle, loaded on a device."""

import os
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

from mwr.errors import ImageError, MWRError
from mwr.files import PathLike
from mwr.images import ImageLike, load_image
from mwr.runtime.ahead import map_ahead
from mwr.runtime.backend import Meter
from mwr.runtime.bundle import Bundle
from mwr.runtime.choice import Request, open_backend
from mwr.runtime.gpu.frames import CudaArray, DeviceFrame
from mwr.runtime.inputs import Preparer, in_chunks
from mwr.runtime.machine import usable_cores
from mwr.runtime.prediction import Prediction
from mwr.runtime.walking import walk_batch

if TYPE_CHECKING:
    from mwr.runtime.faces import FaceFinder

Images = Iterable[ImageLike | CudaArray] | CudaArray


class Predictor:
    """Ranks images. One instance can be called from any number of threads.

    `device`, `backend` and `precision` left at "auto" take the fastest that works, which `setup`
    then names. `max_batch` is the most images on the device at once; a call can pass any number.
    `detector` is a YuNet file for `predict_faces`. `fast_decode` reads large JPEGs at a reduced
    size, which can move a rank a little.
    """

    def __init__(
        self,
        bundle: PathLike,
        device: str = "auto",
        *,
        backend: str = "auto",
        precision: str = "auto",
        max_batch: int = 64,
        threads: int | None = None,
        cache_dir: PathLike | None = None,
        cuda_layer: str = "auto",
        detector: PathLike | None = None,
        fast_decode: bool = False,
    ) -> None:
        request = Request(device, backend, precision, max_batch, threads, cache_dir, cuda_layer)
        self.bundle = Bundle(bundle)
        self.manifest = self.bundle.manifest
        self.max_batch = max_batch
        self._backend, self._ranks = open_backend(self.bundle, request)
        self.setup = self._backend.setup
        self._detector, self._fast_decode = detector, fast_decode
        self._finder: FaceFinder | None = None
        self._meter: Meter | None = None
        self._decoders = ThreadPoolExecutor(threads or min(16, usable_cores()), "mwr-decode")
        self._state, self._calls, self._closed = threading.Condition(), 0, False
        self._process = os.getpid()

    def predict(
        self,
        image: ImageLike | CudaArray,
        *,
        bgr: bool = False,
        prepared: bool = False,
        trace: bool = False,
    ) -> Prediction:
        """Rank a path, encoded bytes, a PIL image or a uint8 array.

        `bgr` is the channel order of an array. `prepared` takes an array that already is the
        encoder's input. `trace` keeps each step of the walk.
        """
        (result,) = self._rank([image], self._preparer(bgr, prepared), trace)
        if isinstance(result, ImageError):
            if isinstance(image, str | os.PathLike):
                raise ImageError(f"{os.fspath(image)}: {result}") from result
            raise result
        return result

    def predict_batch(
        self, images: Images, *, bgr: bool = False, prepared: bool = False, trace: bool = False
    ) -> list[Prediction]:
        """Rank a list of images, or one (N, H, W, 3) array. An unreadable one is an error."""
        predictions: list[Prediction] = []
        for result in self.predict_stream(images, bgr=bgr, prepared=prepared, trace=trace):
            if isinstance(result, ImageError):
                raise ImageError(f"image {len(predictions)} of the batch: {result}") from result
            predictions.append(result)
        return predictions

    def predict_stream(
        self, images: Images, *, bgr: bool = False, prepared: bool = False, trace: bool = False
    ) -> Iterator[Prediction | ImageError]:
        """Rank any number of images in order, in bounded memory. An unreadable one yields its
        error. The next batch is decoded and uploaded while this one runs.
        """
        self._check_open()
        rank = partial(self._rank, prepare=self._preparer(bgr, prepared), trace=trace)
        chunks = in_chunks(images, self.max_batch, self.manifest.preprocessing.size)  # type: ignore[arg-type]
        first = [chunk for _, chunk in zip(range(2), chunks, strict=False)]
        if len(first) < 2 or self._meter:
            return chain.from_iterable(map(rank, chain(first, chunks)))
        return chain.from_iterable(map_ahead(rank, chain(first, chunks), depth=2))

    def predict_faces(
        self, image: ImageLike, *, bgr: bool = False, trace: bool = False
    ) -> list[Prediction]:
        """Find, align and rank every face, the largest first. No face gives an empty list."""
        self._check_open()
        faces = self.face_finder().faces(load_image(image, bgr), self.manifest.preprocessing)
        predictions = self.predict_batch([face.crop for face in faces], trace=trace)
        for prediction, face in zip(predictions, faces, strict=True):
            prediction.box = face.box
        return predictions

    def warm_up(self) -> None:
        """Load the engines of every batch size now. Otherwise each loads on its first use."""
        with self._in_use():
            self._backend.warm_up()

    def close(self) -> None:
        """Wait for the calls in progress, and free the device."""
        if os.getpid() != self._process:
            return
        with self._state:
            if not self._closed:
                self._closed = True
                self._state.wait_for(lambda: not self._calls)
                self._decoders.shutdown()
                self._backend.close()

    def __enter__(self) -> "Predictor":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise MWRError("a Predictor cannot go to another process: make one in each")

    def _preparer(self, bgr: bool, prepared: bool) -> Preparer:
        return Preparer(self.manifest.preprocessing, bgr, prepared, self._fast_decode, self._meter)

    def _rank(
        self, chunk: list[Any], prepare: Preparer, trace: bool
    ) -> list[Prediction | ImageError]:
        with self._in_use():
            alone = len(chunk) == 1 or prepare.prepared or isinstance(chunk[0], DeviceFrame)
            ready = list((map if alone or self._meter else self._decoders.map)(prepare, chunk))
            good: list[Any] = [each for each in ready if not isinstance(each, ImageError)]
            if len({isinstance(each, DeviceFrame) for each in good}) > 1:
                raise ImageError("a batch cannot mix frames on the GPU with images on the host")
            found: list[Prediction] = []
            if good:
                with self._backend.stage(good, self._meter) as job:
                    found = walk_batch(job, self.manifest, self._ranks, trace, self._meter)
        results = iter(found)
        return [each if isinstance(each, ImageError) else next(results) for each in ready]

    def face_finder(self) -> "FaceFinder":
        """Load the detector now. Otherwise it loads on its first use."""
        if self._finder is None:
            from mwr.runtime.faces import FaceFinder

            self._finder = FaceFinder(self._detector)
        return self._finder

    def _check_open(self) -> None:
        if os.getpid() != self._process:
            raise MWRError("this Predictor was made before a fork: make one in each process")
        if self._closed:
            raise MWRError("this Predictor is closed")

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        self._check_open()  # Before the lock too: a fork can leave it held.
        with self._state:
            self._check_open()
            self._calls += 1
        try:
            yield
        finally:
            with self._state:
                self._calls -= 1
                self._state.notify_all()
