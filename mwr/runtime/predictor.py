"""`Predictor`: a bundle, loaded on a device."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from itertools import chain, groupby, islice
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

import numpy as np
from msgspec import structs
from numpy.typing import ArrayLike

from mwr.bundle.familiarity import doubtful_faces
from mwr.bundle.reader import Bundle
from mwr.bundle.subject import FACES, PICTURES
from mwr.data.images import ImageLike, Pixels
from mwr.data.video import check_every, shown_name
from mwr.errors import ImageError, InputError, MWRError
from mwr.files import PathLike
from mwr.machine import usable_cores
from mwr.method.arrays import Array
from mwr.method.units import Rank
from mwr.runtime.backends.choice import choose_backend
from mwr.runtime.backends.interface import Batch
from mwr.runtime.backends.options import MAX_BATCH
from mwr.runtime.call_guard import CallGuard
from mwr.runtime.crops import Crop, Cropper, finds_faces
from mwr.runtime.device_frames import CudaArray, DeviceArray, DeviceFrame, DLPackArray
from mwr.runtime.extras import NO_EXTRAS, Chances, Extras, Thresholds, as_texts, extras_of
from mwr.runtime.feature_batch import FeatureBatch, checked_features
from mwr.runtime.inputs import Chunk, Chunker
from mwr.runtime.options import PredictorOptions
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
Crops = list[Crop] | Pixels
Result = list[Prediction] | ImageError
"""Of one input."""
T = TypeVar("T")

_BATCHES_IN_FLIGHT = 2
_MAX_BUFFER = 4 * MAX_BATCH


class Predictor:
    """A bundle, loaded and ready to rank images. Any number of threads can share one.

    The keywords are the `PredictorOptions`, and the attribute `setup` says what was chosen.
    Use it in a `with` block, or call `close()`.
    """

    def __init__(self, bundle: PathLike, device: str = "auto", **options: Any) -> None:
        self.options, self.bundle = PredictorOptions(device=device, **options), Bundle(bundle)
        preprocessing = self.bundle.manifest.preprocessing.with_bits(self.options.bits)
        self.manifest = structs.replace(self.bundle.manifest, preprocessing=preprocessing)
        self.backend = choose_backend(self.bundle, self.options)
        self.setup, self.max_batch = self.backend.setup, self.backend.max_batch
        self.reporter = Reporter(self.manifest, self.backend.arrays, self.bundle.distribution())
        self._chances = lru_cache(maxsize=32)(partial(Chances, self.manifest))
        self._finder: FaceFinder | None = None
        self.threads = self.options.threads or min(16, usable_cores())
        self._decoders = ThreadPoolExecutor(self.threads, "mwr-decode")
        self._large = ThreadPoolExecutor(max(1, self.threads // 2), "mwr-decode-large")
        self._calls, self._loading = CallGuard(), threading.Lock()

    @property
    def ranks(self) -> list[Rank]:
        """The ranks that the model can give, in the order of a result's `probabilities`."""
        return self.manifest.scale_ranks

    def predict(
        self,
        image: ImageLike | Tensor,
        *,
        bgr: bool = False,
        aligned: bool = False,
        prepared: bool = False,
        trace: bool = False,
        at_least: Thresholds = None,
        probabilities: bool = False,
    ) -> Prediction:
        """Rank one image. A model of faces ranks its largest face, or raises `NoFaceError`.

        `bgr` is the channel order of an array. `aligned` says that the image is a face's crop
        already, and `prepared` that it is an array of the encoder's input. `trace` keeps each step
        of the walk. `at_least` and `probabilities` are the `Extras`.
        """
        cropper = self.cropper(False, bgr, prepared, aligned)
        return self._one(image, cropper, trace, self._extras(at_least, probabilities))[0]

    @overload
    def predict_batch(
        self,
        images: Images,
        *,
        bgr: bool = ...,
        aligned: bool = ...,
        prepared: bool = ...,
        trace: bool = ...,
        at_least: Thresholds = ...,
        probabilities: bool = ...,
        columns: Literal[False] = ...,
    ) -> list[Prediction]: ...

    @overload
    def predict_batch(
        self,
        images: Images,
        *,
        bgr: bool = ...,
        aligned: bool = ...,
        prepared: bool = ...,
        at_least: Thresholds = ...,
        probabilities: bool = ...,
        columns: Literal[True],
    ) -> PredictionColumns: ...

    def predict_batch(
        self,
        images: Images,
        *,
        bgr: bool = False,
        aligned: bool = False,
        prepared: bool = False,
        trace: bool = False,
        at_least: Thresholds = None,
        probabilities: bool = False,
        columns: bool = False,
    ) -> list[Prediction] | PredictionColumns:
        """`predict` for a list of images, or one (N, H, W, 3) array. Any one's error is raised.

        `columns` returns an array for each field, and makes no object for each image.
        """
        if columns and trace:
            raise InputError("a trace does not fit in columns: leave out trace or columns")
        cropper = self.cropper(False, bgr, prepared, aligned)
        report = partial(self._columns, trace, self._extras(at_least, probabilities))
        if parts := self._each_batch(report, images, cropper):
            found = concatenate(parts)
        else:
            some = report([Crop(self.backend.arrays["probe_image"])]).as_dict()
            found = PredictionColumns({name: column[:0] for name, column in some.items()})
        return found if columns else found.rows()

    def predict_stream(
        self,
        images: Images,
        *,
        bgr: bool = False,
        aligned: bool = False,
        prepared: bool = False,
        trace: bool = False,
        at_least: Thresholds = None,
        probabilities: bool = False,
    ) -> Iterator[Prediction | ImageError]:
        """Rank any number of images in order, in bounded memory. One that is unreadable, or
        lacks a face, yields its error. The next batch is decoded, uploaded and queued while this
        one runs.
        """
        cropper = self.cropper(False, bgr, prepared, aligned)
        results = self.rank_each(images, cropper, trace, self._extras(at_least, probabilities))
        return (each if isinstance(each, ImageError) else each[0] for each in results)

    def predict_faces(
        self,
        image: ImageLike | DLPackArray,
        *,
        bgr: bool = False,
        trace: bool = False,
        at_least: Thresholds = None,
        probabilities: bool = False,
    ) -> list[Prediction]:
        """Find, align and rank every face, the largest first. No face gives an empty list."""
        return self._one(
            image, self.cropper(True, bgr), trace, self._extras(at_least, probabilities)
        )

    def predict_video(
        self,
        source: PathLike,
        *,
        faces: bool | None = None,
        aligned: bool = False,
        every: int = 1,
        trace: bool = False,
        at_least: Thresholds = None,
        probabilities: bool = False,
    ) -> Iterator[RankedFrame]:
        """Rank and follow the faces in a video file, `camera:N` or an `rtsp://` address.

        An animation or a TIFF of several pages is a video too. Each frame is ranked whole by a
        model of whole pictures, with `aligned`, and with `faces=False`. `every` takes one frame in
        that many. A live source drops frames rather than fall behind. A file that is cut gives the
        frames that it has, and then raises `ImageError`.
        """
        self._calls.check_open()
        check_every(every)
        rank = partial(self.rank_crops, trace=trace, extras=self._extras(at_least, probabilities))
        if faces is None:
            faces = self.manifest.subject != PICTURES and not (aligned or self.options.aligned)
        cropper = self.cropper(faces, aligned=aligned or not faces)
        return rank_video(os.fspath(source), every, self.manifest, cropper, rank)

    def embed(
        self, images: Images, *, bgr: bool = False, aligned: bool = False, prepared: bool = False
    ) -> Array:
        """The features of a list of images, as a float32 array with a row for each.

        Where each regressor has its own encoder, a row has them side by side, the global one first.
        """
        cropper = self.cropper(False, bgr, prepared, aligned)
        parts = self._each_batch(lambda crops: self.backend.embed(_batch(crops)), images, cropper)
        width = len(self.backend.variant.encoders) * self.manifest.features
        return np.vstack([np.empty((0, width), np.float32), *map(np.hstack, parts)])

    def predict_features(
        self,
        features: ArrayLike,
        *,
        trace: bool = False,
        at_least: Thresholds = None,
        probabilities: bool = False,
    ) -> list[Prediction]:
        """Rank each row of features that `embed` returned. No encoder runs."""
        rows, found = checked_features(features, self.manifest), []
        extras = self._extras(at_least, probabilities)
        with self._calls:
            for start in range(0, len(rows), self.max_batch):
                batch = FeatureBatch(self.backend, rows[start : start + self.max_batch])
                found += self._with(extras, self.reporter.report(batch, trace)).rows()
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

    def close(self) -> None:
        """Wait for the calls in progress, and free the device."""
        self._calls.close(self._decoders.shutdown, self._large.shutdown, self.backend.close)

    def __enter__(self) -> Predictor:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise MWRError("a Predictor cannot go to another process: make one in each")

    def face_finder(self) -> FaceFinder:
        """Load the detector now. Otherwise it loads on its first use."""
        with self._loading:
            if self._finder is None:
                from mwr.faces.detection import FaceFinder

                self._finder = FaceFinder(self.options)
        return self._finder

    # The other packages rank through these four.

    def finds_faces(self, faces: bool = False, aligned: bool = False) -> bool:
        return finds_faces(self.manifest, faces, aligned or (self.options.aligned and not faces))

    def cropper(
        self, faces: bool = False, bgr: bool = False, prepared: bool = False, aligned: bool = False
    ) -> Cropper:
        """It gives one crop of each image, or with `faces` one of each face."""
        self._calls.check_open()
        return Cropper(
            self.manifest.preprocessing,
            self.face_finder if self.finds_faces(faces, aligned or prepared) else None,
            bgr,
            prepared,
            self.options.fast_decode,
            self._large,
            keep_crops=self.manifest.subject == FACES,
            largest=not faces,
        )

    def rank_crops(
        self,
        groups: Sequence[list[Crop]],
        trace: bool,
        extras: Extras | Sequence[Extras] = NO_EXTRAS,
    ) -> list[list[Prediction]]:
        """Each group can have its own extras, and they still share batches."""
        with self._calls:
            each = [extras] * len(groups) if isinstance(extras, Extras) else extras
            return self._rank_groups(groups, trace, each)

    def rank_each(
        self, images: Images, cropper: Cropper, trace: bool, extras: Extras = NO_EXTRAS
    ) -> Iterator[Result]:
        rank = partial(self._rank, cropper, trace, extras)
        return chain.from_iterable(self._in_flight(rank, images, cropper))

    @property
    def _chunker(self) -> Chunker:
        return Chunker(self._frames, self.manifest.preprocessing, self.max_batch)

    def _frames(self, array: DeviceArray, copy: bool) -> list[DeviceFrame]:
        with self._calls:
            return self.backend.frames(array, copy)

    def _extras(self, at_least: Thresholds, probabilities: bool) -> Extras:
        """Checked, so that a wrong threshold is refused before any image is read."""
        if at_least is None and not probabilities:
            return NO_EXTRAS
        extras = extras_of(at_least=as_texts(at_least), probabilities=probabilities)
        self._chances(extras)
        return extras

    def _one(self, image: Any, cropper: Cropper, trace: bool, extras: Extras) -> list[Prediction]:
        (result,) = self._rank(cropper, trace, extras, [self._chunker.one(image)])
        if isinstance(result, ImageError):
            if isinstance(image, str | os.PathLike):
                raise type(result)(f"{shown_name(os.fspath(image))}: {result}") from result
            raise result
        return result

    def _chunk_size(self, cropper: Cropper) -> int:
        """Photos take long, so a few for each thread are enough, and the first come sooner."""
        return min(self.max_batch, 8 * self.threads) if cropper.finder else self.max_batch

    def _in_flight(self, work: Callable[[Chunk], T], images: Any, cropper: Cropper) -> Iterator[T]:
        """`work` for each chunk. Several overlap, each on a thread that waits for its own."""
        chunks = self._chunker.chunks(images, self._chunk_size(cropper))
        first = list(islice(chunks, 2))
        # On a CPU only decoding can overlap with the model.
        if len(first) < 2 or (cropper.prepared and self.setup.device == "cpu"):
            return map(work, chain(first, chunks))
        return prefetch(work, chain(first, chunks), _BATCHES_IN_FLIGHT)

    def _each_batch(self, work: Callable[[Crops], T], images: Images, cropper: Cropper) -> list[T]:
        """`work` for each batch, with one crop for each image. An unreadable one is an error."""

        def attempt(chunk: Chunk) -> T | tuple[int, ImageError]:
            with self._calls:
                if (whole := cropper.whole(chunk)) is not None:
                    return work(whole)
                crops = []
                for row, each in enumerate(self._crop(chunk, cropper)):
                    if isinstance(each, ImageError):
                        return row, each
                    crops.append(each[0])
                return work(crops)

        if (whole := cropper.whole(images)) is not None and len(whole) <= self.max_batch:
            with self._calls:
                return [work(whole)]
        parts: list[T] = []
        for part in self._in_flight(attempt, images, cropper):
            if isinstance(part, tuple):
                row = len(parts) * self._chunk_size(cropper) + part[0]
                raise type(part[1])(f"image {row} of the batch: {part[1]}") from part[1]
            parts.append(part)
        return parts

    def _crop(self, chunk: Chunk, cropper: Cropper) -> list[list[Crop] | ImageError]:
        quick = len(chunk) == 1 or cropper.prepared or isinstance(chunk[0], DeviceFrame)
        return list((map if quick else self._decoders.map)(cropper, chunk))

    def _rank(self, cropper: Cropper, trace: bool, extras: Extras, chunk: Chunk) -> list[Result]:
        with self._calls:
            ready = self._crop(chunk, cropper)
            groups = [each if isinstance(each, list) else [] for each in ready]
            found = zip(
                ready, self._rank_groups(groups, trace, [extras] * len(groups)), strict=True
            )
        return [each if isinstance(each, ImageError) else own for each, own in found]

    def _rank_groups(
        self, groups: Sequence[list[Crop]], trace: bool, extras: Sequence[Extras]
    ) -> list[list[Prediction]]:
        crops, most = [crop for group in groups for crop in group], self.max_batch
        asked = [own for group, own in zip(groups, extras, strict=True) for _ in group]
        found: list[Prediction] = []
        for start in range(0, len(crops), most):
            columns = self._report(crops[start : start + most], trace)
            rows, at = columns.rows(), 0
            for own, run in groupby(asked[start : start + most]):
                some = slice(at, at := at + len(list(run)))
                if own:
                    self._chances(own).fill(rows[some], columns.distributions[some])
            found += rows
        rest = iter(found)
        return [list(islice(rest, len(group))) for group in groups]

    def _columns(self, trace: bool, extras: Extras, crops: Crops) -> PredictionColumns:
        return self._with(extras, self._report(crops, trace))

    def _with(self, extras: Extras, found: PredictionColumns) -> PredictionColumns:
        if not extras:
            return found
        return PredictionColumns(
            found.as_dict() | self._chances(extras).columns(found.distributions)
        )

    def _report(self, crops: Crops, trace: bool = False) -> PredictionColumns:
        with self.backend.load(_batch(crops)) as loaded:
            found = self.reporter.report(loaded, trace)
        if isinstance(crops, list) and (faces := [crop.face for crop in crops if crop.face]):
            about = {key: np.array([getattr(f, key) for f in faces]) for key in ("box", "score")}
            about["unfamiliar"] = doubtful_faces(found.familiarity, about["score"])
            return PredictionColumns(found.as_dict() | about, found.distributions)
        return found


def _batch(crops: Crops) -> Batch:
    if isinstance(crops, np.ndarray):
        return crops
    batch: list[Any] = [crop.pixels for crop in crops]
    if len({isinstance(each, DeviceFrame) for each in batch}) > 1:
        raise ImageError("a batch cannot mix frames on the GPU with images on the host")
    return batch
