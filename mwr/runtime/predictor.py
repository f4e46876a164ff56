"""`Predictor`: a bundle, loaded on a device."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, Literal, overload

import numpy as np
from msgspec import structs
from numpy.typing import ArrayLike

from mwr.bundle.subject import FACES
from mwr.bundle.thin.completing import open_whole
from mwr.data.images.loading import ImageLike, Pixels
from mwr.data.video.reading import check_every, shown_name
from mwr.errors import ImageError, InputError, MWRError
from mwr.faces.detection import FaceFinder
from mwr.files import PathLike
from mwr.machine import keep_after_fork, usable_cores
from mwr.method.arrays import Array
from mwr.method.units import Rank
from mwr.runtime.backends.choice import choose_backend
from mwr.runtime.backends.options import MAX_BATCH
from mwr.runtime.crops import Cropper, finds_faces
from mwr.runtime.device_frames import CudaArray, DLPackArray
from mwr.runtime.inputs import Feeder
from mwr.runtime.options import PredictorOptions
from mwr.runtime.ranker import Ranker, checked_features
from mwr.runtime.results.chances import NO_EXTRAS, Extras, Thresholds
from mwr.runtime.results.prediction import Prediction, PredictionColumns, concatenate
from mwr.runtime.scheduling.call_guard import CallGuard
from mwr.runtime.video.frames import RankedFrame, from_app
from mwr.runtime.video.ranking import VideoRanker

Tensor = CudaArray | DLPackArray
"""Another library's uint8 array, on a GPU or on the CPU."""
Images = Iterable[ImageLike | Tensor] | Tensor
"""Several images, or one array of shape (N, H, W, 3)."""
Result = list[Prediction] | ImageError
"""Of one input."""

_MAX_BUFFER = 4 * MAX_BATCH


class Predictor:
    """A bundle, loaded and ready to rank images. Any number of threads can share one.

    The keywords are the `PredictorOptions`, and the attribute `setup` says what was chosen.
    Use it in a `with` block, or call `close()`.
    """

    def __init__(self, bundle: PathLike, device: str = "auto", **options: Any) -> None:
        self.options = PredictorOptions(device=device, **options)
        self.bundle = open_whole(bundle, self.options.cache_dir)
        preprocessing = self.bundle.manifest.preprocessing.with_bits(self.options.bits)
        self.manifest = structs.replace(self.bundle.manifest, preprocessing=preprocessing)
        self.backend = choose_backend(self.bundle, self.options)
        keep_after_fork(self.backend)
        self.setup = self.backend.setup
        self.threads = self.options.threads or min(16, usable_cores())
        self.ranker = Ranker(self.manifest, self.backend, self.bundle.distribution())
        self.calls, self._loading = CallGuard(), threading.Lock()
        self.feeder = Feeder(self.ranker, preprocessing, self.threads, self.calls)
        self._finder: FaceFinder | None = None
        if self.setup.device != "cpu" and self.finds_faces():
            self.face_finder()  # Engines are loaded before other threads use the GPU.

    @property
    def max_batch(self) -> int:
        return self.ranker.max_batch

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
        of the walk. `at_least` and `probabilities` are the `Extras`. A file of several frames or
        pages raises `ImageError`: `predict_video` takes those.
        """
        cropper = self.cropper(False, bgr, prepared, aligned, single=True)
        return self._one(image, cropper, trace, self.ranker.extras(at_least, probabilities))[0]

    @overload
    def predict_batch(
        self, images: Images, *, columns: Literal[True], **keywords: Any
    ) -> PredictionColumns: ...

    @overload
    def predict_batch(self, images: Images, **keywords: Any) -> list[Prediction]: ...

    def predict_batch(  # type: ignore[misc]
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
        cropper = self.cropper(False, bgr, prepared, aligned, single=True)
        rank = partial(
            self.ranker.columns, trace=trace, extras=self.ranker.extras(at_least, probabilities)
        )
        found = concatenate(self.feeder.strictly(rank, images, cropper))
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
        cropper = self.cropper(False, bgr, prepared, aligned, single=True)
        results = self.rank_each(
            images, cropper, trace, self.ranker.extras(at_least, probabilities)
        )
        return (each if isinstance(each, ImageError) else each[0] for each in results)

    def predict_faces(
        self,
        image: ImageLike | Tensor,
        *,
        bgr: bool = False,
        trace: bool = False,
        at_least: Thresholds = None,
        probabilities: bool = False,
    ) -> list[Prediction]:
        """Find, align and rank every face, the largest first. No face gives an empty list."""
        extras = self.ranker.extras(at_least, probabilities)
        return self._one(image, self.cropper(True, bgr, single=True), trace, extras)

    def predict_video(
        self,
        source: PathLike | Iterable[Any] | Tensor,
        *,
        bgr: bool = False,
        faces: bool | None = None,
        aligned: bool = False,
        every: int = 1,
        trace: bool = False,
        at_least: Thresholds = None,
        probabilities: bool = False,
    ) -> Iterator[RankedFrame]:
        """Rank and follow the faces in a video file, `camera:N`, a camera's address, or frames.

        Frames are what `predict` takes, or pairs of the seconds and that. One with no time gets
        that of its arrival. Animations, runs of JPEGs and files of several pages are videos too.
        Each frame is ranked whole by a model of whole pictures, with `aligned`, and with
        `faces=False`. `every` takes one frame in that many. A live source drops frames rather than
        fall behind. A file that is cut gives its frames and then raises `ImageError`, as a live
        source does when it ends.
        """
        check_every(every)
        cropper = self.cropper(bool(faces), bgr, aligned=aligned or faces is False, video=True)
        extras = self.ranker.extras(at_least, probabilities)
        video = VideoRanker(self.ranker, cropper, self.calls, trace, extras)
        if isinstance(source, str | os.PathLike):
            return video.of_source(source, every, self.options.camera_cert)
        return video.of_frames(islice(from_app(source, self.feeder, cropper), 0, None, every))

    def embed(
        self, images: Images, *, bgr: bool = False, aligned: bool = False, prepared: bool = False
    ) -> Array:
        """The features of a list of images, as a float32 array with a row for each.

        Where each regressor has its own encoder, a row has them side by side, the global one first.
        """
        cropper = self.cropper(False, bgr, prepared, aligned, single=True)
        return np.vstack(self.feeder.strictly(self.ranker.features, images, cropper))

    def predict_features(
        self,
        features: ArrayLike,
        *,
        trace: bool = False,
        at_least: Thresholds = None,
        probabilities: bool = False,
    ) -> list[Prediction]:
        """Rank each row of features that `embed` returned. No encoder runs."""
        rows, extras = (
            checked_features(features, self.manifest),
            self.ranker.extras(at_least, probabilities),
        )
        with self.calls:
            return self.ranker.of_features(rows, trace, extras)

    def input_buffer(self, count: int | None = None) -> Pixels:
        """An array for `count` prepared images, `max_batch` by default, for an app to decode into.

        On a GPU it is pinned memory until `close()`, so it goes to the device with no copy on the
        host. Make it once, and pass it or a slice of it with `prepared=True`.
        """
        count = self.max_batch if count is None else count
        if not 1 <= count <= _MAX_BUFFER:
            raise InputError(f"an input buffer holds 1 to {_MAX_BUFFER} images, not {count}")
        with self.calls:
            return self.backend.input_buffer(count)

    def close(self) -> None:
        """Wait for the calls in progress, and free the device."""
        self.calls.close(self.feeder.close, self.backend.close)

    def __enter__(self) -> Predictor:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise MWRError("a Predictor cannot go to another process: make one in each")

    def face_finder(self) -> FaceFinder:
        """Load the detector now, and not on its first use."""
        with self._loading:
            if self._finder is None:
                own = self.options.detector_device == "auto"
                detector = self.backend.detector(self.options.detector_file) if own else None
                self._finder = FaceFinder(self.options, detector)
        return self._finder

    # The other packages rank through these three, and through `ranker` within `calls`.

    def finds_faces(self, faces: bool = False, aligned: bool = False, video: bool = False) -> bool:
        return finds_faces(
            self.manifest, faces, aligned or (self.options.aligned and not faces), video
        )

    def cropper(
        self,
        faces: bool = False,
        bgr: bool = False,
        prepared: bool = False,
        aligned: bool = False,
        video: bool = False,
        single: bool = False,
    ) -> Cropper:
        self.calls.check_open()
        found = self.finds_faces(faces, aligned or prepared, video)
        about = found, bgr, prepared, self.options.fast_decode, self.feeder.large
        takes = self.manifest.subject == FACES, not faces, single
        return Cropper(self.manifest.preprocessing, self.face_finder, *about, *takes)

    def rank_each(
        self, images: Images, cropper: Cropper, trace: bool, extras: Extras = NO_EXTRAS
    ) -> Iterator[Result]:
        return self.feeder.results(images, cropper, trace, extras)

    def _one(self, image: Any, cropper: Cropper, trace: bool, extras: Extras) -> list[Prediction]:
        (result,) = self.rank_each([image], cropper, trace, extras)
        if not isinstance(result, ImageError):
            return result
        if isinstance(image, str | os.PathLike):
            raise type(result)(f"{shown_name(os.fspath(image))}: {result}") from result
        raise result
