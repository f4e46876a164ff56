"""`Predictor`: a bundle, loaded on a device."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar, overload

import numpy as np
from msgspec import structs
from numpy.typing import ArrayLike

from mwr.bundle.reader import Bundle
from mwr.data.images import ImageLike, Pixels
from mwr.data.video import check_every, shown_name
from mwr.errors import ImageError, InputError, MWRError
from mwr.faces.options import MIN_SCORE, check_face_options
from mwr.files import PathLike
from mwr.method.arrays import Array
from mwr.runtime.backends.choice import choose_backend
from mwr.runtime.backends.interface import Batch
from mwr.runtime.backends.options import MAX_BATCH, RuntimeOptions
from mwr.runtime.call_guard import CallGuard
from mwr.runtime.crops import Crop, face_crops
from mwr.runtime.device_frames import CudaArray, DeviceArray, DeviceFrame, DLPackArray
from mwr.runtime.feature_batch import FeatureBatch, checked_features
from mwr.runtime.inputs import Chunk, Intake, Preparer
from mwr.runtime.machine import usable_cores
from mwr.runtime.prediction import Prediction, PredictionColumns, concatenate
from mwr.runtime.prefetch import prefetch
from mwr.runtime.reporter import Reporter
from mwr.runtime.video import RankedFrame, rank_video

if TYPE_CHECKING:
    from mwr.faces.detection import FaceFinder

Tensor = CudaArray | DLPackArray
"""Another library's uint8 array, on a GPU or on the CPU."""
Images = Iterable[ImageLike | Tensor] | Tensor
"""Several images, or one array of shape (N, H, W, 3)."""
T = TypeVar("T")

_BATCHES_IN_FLIGHT = 2
_MAX_BUFFER = 4 * MAX_BATCH


class PredictorOptions(TypedDict, total=False):
    """Where and how to run a bundle. A choice that cannot be met is an error, never a fall-back."""

    device: str
    """`cpu`, `cuda` or `cuda:N`. `auto` takes a GPU if one works."""
    backend: str
    """`tensorrt`, `tensorrt-rtx` or `onnxruntime`. `auto` tries them in that order."""
    precision: str
    """`fp32`, `fp16` or `int8`. `auto` takes the fastest that the bundle holds."""
    max_batch: int
    """The most images on the device at once, up to 1,024. A call can pass any number."""
    threads: int | None
    """For decoding, and for the model on a CPU. The default is one for each core."""
    cache_dir: PathLike | None
    """Where TensorRT's engines are kept. The default is `$XDG_CACHE_HOME/mwr-deploy`."""
    cuda_layer: str
    """The package through which TensorRT reaches CUDA: `cuda-bindings` or `pycuda`."""
    detector: PathLike | None
    """A YuNet file for finding faces, in place of the one in mwr-ages."""
    fast_decode: bool
    """Decode large JPEGs at a reduced size, which can move a rank a little."""
    bits: int | None
    """How many bits count in a 16-bit image that does not say. The default is the bundle's."""
    min_score: float
    """Leave out faces of which the detector is less sure than this, from 0.1 to 1."""
    min_face: int
    """Leave out faces whose box has a side of fewer pixels."""
    thorough: bool
    """Also search a large photo at its full size, in tiles, for small faces."""


class Predictor:
    """A bundle, loaded and ready to rank images. Any number of threads can share one.

    `PredictorOptions` describes the arguments, and the attribute `setup` says what was chosen.
    Use it in a `with` block, or call `close()`.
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
        bits: int | None = None,
        min_score: float = MIN_SCORE,
        min_face: int = 0,
        thorough: bool = False,
    ) -> None:
        check_face_options(min_score, min_face)
        options = RuntimeOptions(
            device, backend, precision, max_batch, threads, cache_dir, cuda_layer
        )
        self.bundle = Bundle(bundle)
        preprocessing = self.bundle.manifest.preprocessing.with_bits(bits)
        self.manifest = structs.replace(self.bundle.manifest, preprocessing=preprocessing)
        self.backend = choose_backend(self.bundle, options)
        self.setup, self.max_batch = self.backend.setup, self.backend.max_batch
        self.reporter = Reporter(self.manifest, self.backend.arrays)
        self._detector, self.fast_decode = detector, fast_decode
        self._search: Any = {"min_score": min_score, "min_face": min_face, "thorough": thorough}
        self._finder: FaceFinder | None = None
        self.threads = threads or min(16, usable_cores())
        self._decoders = ThreadPoolExecutor(self.threads, "mwr-decode")
        self._calls = CallGuard()

    def predict(
        self,
        image: ImageLike | Tensor,
        *,
        bgr: bool = False,
        prepared: bool = False,
        trace: bool = False,
    ) -> Prediction:
        """Rank one image.

        `bgr` is the channel order of an array. `prepared` takes an array that already is the
        encoder's input. `trace` keeps each step of the walk.
        """
        chunk = [self._intake.one(image)]
        (result,) = self._rank(self._preparer(bgr, prepared), trace, chunk)
        if isinstance(result, ImageError):
            if isinstance(image, str | os.PathLike):
                raise ImageError(f"{shown_name(os.fspath(image))}: {result}") from result
            raise result
        return result

    @overload
    def predict_batch(
        self,
        images: Images,
        *,
        bgr: bool = ...,
        prepared: bool = ...,
        trace: bool = ...,
        columns: Literal[False] = ...,
    ) -> list[Prediction]: ...

    @overload
    def predict_batch(
        self, images: Images, *, bgr: bool = ..., prepared: bool = ..., columns: Literal[True]
    ) -> PredictionColumns: ...

    def predict_batch(
        self,
        images: Images,
        *,
        bgr: bool = False,
        prepared: bool = False,
        trace: bool = False,
        columns: bool = False,
    ) -> list[Prediction] | PredictionColumns:
        """Rank a list of images, or one (N, H, W, 3) array. An unreadable one is an error.

        `columns` returns an array for each field, and makes no object for each image.
        """
        if columns:
            if trace:
                raise InputError("a trace does not fit in columns: leave out trace or columns")
            parts = self._each_batch(self._columns, images, self._preparer(bgr, prepared))
            return concatenate(parts or [self.reporter.no_columns()])
        predictions: list[Prediction] = []
        for result in self.predict_stream(images, bgr=bgr, prepared=prepared, trace=trace):
            if isinstance(result, ImageError):
                raise _in_batch(len(predictions), result) from result
            predictions.append(result)
        return predictions

    def predict_stream(
        self, images: Images, *, bgr: bool = False, prepared: bool = False, trace: bool = False
    ) -> Iterator[Prediction | ImageError]:
        """Rank any number of images in order, in bounded memory. An unreadable one yields its
        error. The next batch is decoded, uploaded and queued while this one runs.
        """
        rank = partial(self._rank, self._preparer(bgr, prepared), trace)
        return chain.from_iterable(self._in_flight(rank, images, prepared))

    def predict_faces(
        self, image: ImageLike | DLPackArray, *, bgr: bool = False, trace: bool = False
    ) -> list[Prediction]:
        """Find, align and rank every face, the largest first. No face gives an empty list."""
        self._calls.check_open()
        crops = face_crops(image, self.face_finder(), self.manifest.preprocessing, bgr)
        found = self.predict_batch([each.pixels for each in crops], prepared=True, trace=trace)
        return list(map(Crop.fill, crops, found))

    def predict_video(
        self, source: PathLike, *, faces: bool = True, every: int = 1, trace: bool = False
    ) -> Iterator[RankedFrame]:
        """Rank and follow the faces in a video file, `camera:N` or an `rtsp://` address.

        Without `faces`, each frame is ranked whole. `every` takes one frame in that many. A live
        source drops frames rather than fall behind. A file that is cut gives the frames that it
        has, and then raises `ImageError`.
        """
        self._calls.check_open()
        check_every(every)
        rank = partial(self.predict_batch, prepared=True, trace=trace)
        finder = self.face_finder() if faces else None
        return rank_video(os.fspath(source), every, self.manifest, finder, rank)

    def embed(self, images: Images, *, bgr: bool = False, prepared: bool = False) -> Array:
        """The features of a list of images, as a float32 array with a row for each.

        Where each regressor has its own encoder, a row has them side by side, the global one first.
        """
        parts = self._each_batch(self.backend.embed, images, self._preparer(bgr, prepared))
        width = len(self.backend.variant.encoders) * self.manifest.features
        return np.vstack([np.empty((0, width), np.float32), *map(np.hstack, parts)])

    def predict_features(self, features: ArrayLike, *, trace: bool = False) -> list[Prediction]:
        """Rank each row of features that `embed` returned. No encoder runs."""
        rows, found = checked_features(features, self.manifest), []
        with self._calls:
            for start in range(0, len(rows), self.max_batch):
                batch = FeatureBatch(self.backend, rows[start : start + self.max_batch])
                found += self.reporter.predictions(batch, trace)
        return found

    def input_buffer(self, count: int | None = None) -> Pixels:
        """An array for `count` prepared images, `max_batch` by default, for an app to decode into.

        On a GPU it is pinned memory until `close()`, so it goes to the device with no copy on the
        host. Make it once, and pass it or a slice of it with `prepared=True`.
        """
        count = self.max_batch if count is None else count
        if not 1 <= count <= _MAX_BUFFER:
            raise InputError(f"an input buffer holds 1 to {_MAX_BUFFER} images, not {count}")
        with self._calls:
            return self.backend.input_buffer(count)

    def warm_up(self) -> None:
        """Nothing is left to do: a `Predictor` loads and runs every engine when it is made."""
        self._calls.check_open()

    def close(self) -> None:
        """Wait for the calls in progress, and free the device."""
        self._calls.close(self._decoders.shutdown, self.backend.close)

    def __enter__(self) -> "Predictor":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise MWRError("a Predictor cannot go to another process: make one in each")

    def face_finder(self) -> "FaceFinder":
        """Load the detector now. Otherwise it loads on its first use."""
        if self._finder is None:
            from mwr.faces.detection import FaceFinder

            self._finder = FaceFinder(self._detector, **self._search)
        return self._finder

    @property
    def _intake(self) -> Intake:
        return Intake(self._frames, self.manifest.preprocessing.bits)

    def _preparer(self, bgr: bool, prepared: bool) -> Preparer:
        return Preparer(self.manifest.preprocessing, bgr, prepared, self.fast_decode)

    def _frames(self, array: DeviceArray, copy: bool) -> list[DeviceFrame]:
        with self._calls:
            return self.backend.frames(array, copy)

    def _in_flight(self, work: Callable[[Chunk], T], images: Images, prepared: bool) -> Iterator[T]:
        """`work` for each chunk. Several overlap, each on a thread that waits for its own."""
        self._calls.check_open()
        chunks = self._intake.chunks(images, self.max_batch)  # type: ignore[arg-type]
        first = list(islice(chunks, 2))
        # On a CPU only decoding can overlap with the model.
        if len(first) < 2 or (prepared and self.setup.device == "cpu"):
            return map(work, chain(first, chunks))
        return prefetch(work, chain(first, chunks), _BATCHES_IN_FLIGHT)

    def _each_batch(self, work: Callable[[Batch], T], images: Images, prepare: Preparer) -> list[T]:
        """`work` for each batch. An unreadable image is an error."""

        def attempt(chunk: Chunk) -> tuple[list[T], dict[int, ImageError]]:
            with self._calls:
                batch, errors = self._prepare(chunk, prepare)
                return ([] if errors else [work(batch)]), errors

        parts: list[T] = []
        for done, errors in self._in_flight(attempt, images, prepare.prepared):
            for row, error in errors.items():
                raise _in_batch(len(parts) * self.max_batch + row, error) from error
            parts += done
        return parts

    def _columns(self, batch: Batch) -> PredictionColumns:
        with self.backend.load(batch) as loaded:
            return self.reporter.columns(loaded)

    def _rank(self, prepare: Preparer, trace: bool, chunk: Chunk) -> list[Prediction | ImageError]:
        results: list[Prediction | ImageError] = []
        with self._calls:
            batch, errors = self._prepare(chunk, prepare)
            if len(batch):
                with self.backend.load(batch) as loaded:
                    results += self.reporter.predictions(loaded, trace)
        for row, error in errors.items():
            results.insert(row, error)
        return results

    def _prepare(self, chunk: Chunk, prepare: Preparer) -> tuple[Batch, dict[int, ImageError]]:
        """The images that can be read, and the error of each other row."""
        if (whole := prepare.whole(chunk)) is not None:
            return whole, {}
        quick = len(chunk) == 1 or prepare.prepared or isinstance(chunk[0], DeviceFrame)
        ready = list((map if quick else self._decoders.map)(prepare, chunk))
        good: list[Any] = [each for each in ready if not isinstance(each, ImageError)]
        if len({isinstance(each, DeviceFrame) for each in good}) > 1:
            raise ImageError("a batch cannot mix frames on the GPU with images on the host")
        return good, {row: each for row, each in enumerate(ready) if isinstance(each, ImageError)}


def _in_batch(row: int, error: ImageError) -> ImageError:
    return ImageError(f"image {row} of the batch: {error}")
