"""`Batcher`: images that arrive one by one, from many callers, share batches."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any

from mwr.data.images.decoding import check_size
from mwr.data.images.loading import FramesError, ImageLike, image_size, load_frames, plain_source
from mwr.errors import ImageError, InputError, MWRError, OverloadedError
from mwr.runtime.crops import LARGE_PIXELS, Crop, Cropper
from mwr.runtime.options import MAX_FACES, MAX_PIXELS, MAX_QUEUE
from mwr.runtime.predictor import Predictor
from mwr.runtime.results.chances import Extras, Thresholds
from mwr.runtime.results.prediction import Prediction
from mwr.runtime.scheduling.fair_queue import Turns

# On a CPU a batch takes as long as its crops would one by one, and everyone waits for all of it.
_SHARE_ON_CPU = 4


@dataclass(eq=False)
class _Request:
    """What one call handed in."""

    cropper: Cropper
    extras: Extras
    trace: bool
    frames: bool
    faces: int = 0
    """How many have been found so far."""


@dataclass(eq=False)
class _Job:
    """One image of a request."""

    request: _Request
    image: Any
    future: "Future[Any]" = field(default_factory=Future)
    several: bool = False
    """It has turned out to have several frames."""
    sizes: list[int] = field(default_factory=list)
    """How many crops each frame has."""
    found: dict[int, Prediction | None] = field(default_factory=dict)
    """By the crop's number. None for one that failed, or that nobody waits for."""
    error: Exception | None = None


_Piece = tuple[_Job, int, Crop]


class Batcher:
    """Ranks what many threads or tasks hand in. Those that arrive during one batch make the next,
    so a lone image waits for no timer. Calls take turns, so one with many images or many faces
    holds no other up for long.

    At most `max_queue` images are in work or waiting. One of more than `max_pixels` is refused
    before it is decoded. Once a call's images have more than `max_faces` faces, the futures of the
    rest raise `InputError`. `on_batch` is told each batch's size. The attribute `waiting` counts
    the images, and `failure` has the backend's error if the last batch failed.
    """

    def __init__(
        self,
        model: Predictor,
        *,
        max_queue: int = MAX_QUEUE,
        max_pixels: int = MAX_PIXELS,
        max_faces: int = MAX_FACES,
        on_batch: Callable[[int], None] | None = None,
    ) -> None:
        if min(max_queue, max_pixels, max_faces) < 1:
            raise InputError("max_queue, max_pixels and max_faces must be at least 1")
        self.model, self.max_queue, self.waiting = model, max_queue, 0
        self.failure: Exception | None = None
        self._max_pixels, self._max_faces, self._on_batch = max_pixels, max_faces, on_batch
        self._lock, self._closed = threading.Lock(), False
        self._small = Turns[_Request, _Job](self._lock)
        # Large pictures wait apart, so that they hold up no small one.
        self._large = Turns[_Request, _Job](self._lock)
        self._ready = Turns[_Request, _Piece](self._lock)
        on_cpu = model.setup.device == "cpu"
        self._share = _SHARE_ON_CPU if on_cpu else model.max_batch
        work: dict[str, Callable[[], None]] = {
            **{f"decode_{n}": partial(self._decode, self._small) for n in range(model.threads)},
            "decode-large": partial(self._decode, self._large),
            # A GPU runs one batch while the next is uploaded.
            **{f"rank_{n}": self._rank for n in range(1 if on_cpu else 2)},
        }
        self._threads = [
            threading.Thread(target=each, name=f"mwr-{name}", daemon=True)
            for name, each in work.items()
        ]
        for thread in self._threads:
            thread.start()

    def submit(
        self,
        image: ImageLike,
        *,
        faces: bool = False,
        aligned: bool = False,
        trace: bool = False,
        bgr: bool = False,
        at_least: Thresholds = (),
        probabilities: bool = False,
    ) -> "Future[list[Prediction]]":
        """A future of a list with what `predict` gives, or with `faces` what `predict_faces` gives.

        A full queue raises `OverloadedError`. The future of an unreadable image raises
        `ImageError`. An array must stay as it is until the future is done. In asyncio, await
        `asyncio.wrap_future` of it.
        """
        asked: dict[str, Any] = {"at_least": at_least, "probabilities": probabilities, "bgr": bgr}
        return self.submit_all([image], faces=faces, aligned=aligned, trace=trace, **asked)[0]

    def submit_all(
        self,
        images: Sequence[ImageLike | ImageError],
        *,
        faces: bool = False,
        aligned: bool = False,
        trace: bool = False,
        bgr: bool = False,
        at_least: Thresholds = (),
        probabilities: bool = False,
        frames: bool = False,
    ) -> "list[Future[Any]]":
        """`submit` for several images. The queue takes all of them or none.

        With `frames`, a future gives a list for each frame or page. Without it, a file of several
        is an `ImageError`.
        """
        extras = self.model.ranker.extras(at_least, probabilities)
        # Large pictures have a thread of their own here.
        cropper = replace(self.model.cropper(faces, bgr, aligned=aligned), large=None, single=True)
        request = _Request(cropper, extras, trace, frames)
        jobs = [_Job(request, plain_source(image)) for image in images]
        with self._lock:
            if self._closed:
                raise MWRError("this Batcher is closed")
            self.check_room(len(jobs))
            self.waiting += len(jobs)
            self._small.put(request, jobs)
        return [job.future for job in jobs]

    def check_room(self, count: int = 1) -> None:
        """Raise `OverloadedError` if the queue has no room for that many images now."""
        if self.waiting + count > self.max_queue:
            raise OverloadedError(f"{self.waiting} images are waiting already: try again shortly")

    def close(self) -> None:
        """Finish the images that were handed in. The model stays open."""
        if self.model.calls.inherited:
            return
        with self._lock:
            self._closed = True
            self._wake_to_end()
        for thread in self._threads:
            thread.join()

    def __enter__(self) -> "Batcher":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _ended(self) -> bool:
        return self._closed and not self.waiting

    def _wake_to_end(self) -> None:
        if self._ended:
            for queue in (self._small, self._large, self._ready):
                queue.changed.notify_all()

    def _may_decode(self, request: _Request) -> bool:
        """A photo can have hundreds of faces, so the count of images does not bound the crops."""
        batch = self.model.max_batch
        in_all = 4 * max(batch, self._max_faces)
        return self._ready.count(request) < 4 * batch and len(self._ready) < in_all

    def _decode(self, queue: Turns[_Request, _Job]) -> None:
        while True:
            with self._lock:
                while (job := queue.take(self._may_decode)) is None:
                    if self._ended:
                        return
                    queue.changed.wait()
            try:
                self._prepare(job, large=queue is self._large)
            except Exception as error:
                job.error = error
                self._finish(job)

    def _prepare(self, job: _Job, large: bool) -> None:
        request, crops = job.request, list[Crop]()
        if job.future.cancelled():
            return self._finish(job)
        if isinstance(job.image, ImageError):
            raise job.image
        self._count_faces(request, [])
        width, height = image_size(job.image)
        check_size(width, height, self._max_pixels)
        if (job.several or width * height > LARGE_PIXELS) and not large:
            with self._lock:
                return self._large.put(request, [job])
        for image in self._frames(job.image) if job.several else [job.image]:
            with self.model.calls:
                own = request.cropper(image)
            if isinstance(own, FramesError) and request.frames:
                job.several = True
                return self._prepare(job, large)
            if isinstance(own, ImageError):
                raise own
            self._count_faces(request, own)
            job.sizes.append(len(own))
            crops += own
        job.image = None
        if not crops:
            return self._finish(job)
        with self._lock:
            self._ready.put(request, [(job, *each) for each in enumerate(crops)])

    def _count_faces(self, request: _Request, crops: list[Crop]) -> None:
        with self._lock:
            request.faces += sum(crop.face is not None for crop in crops)
            if request.faces > self._max_faces:
                raise InputError(f"the request is past the limit of {self._max_faces} faces")

    def _frames(self, source: Any) -> Iterator[ImageLike]:
        pixels, bits = 0, self.model.manifest.preprocessing.bits
        for count, (image, _) in enumerate(load_frames(source, bits), 1):
            pixels += image.width * image.height
            if pixels > self._max_pixels or count > self.max_queue:
                most = f"{self.max_queue} frames, and {self._max_pixels:,} pixels in all"
                raise ImageError(f"the image is past the limit of {most}")
            yield image

    def _rank(self) -> None:
        while pieces := self._next_batch():
            kinds: dict[tuple[bool, bool], list[_Piece]] = defaultdict(list)
            for piece in pieces:
                job, _, crop = piece
                if job.error or job.future.cancelled():
                    self._record(piece, None)
                else:
                    # The results of one batch all have the same fields.
                    kinds[job.request.trace, crop.face is None].append(piece)
            for (trace, _), own in kinds.items():
                self._rank_together(own, trace)

    def _next_batch(self) -> list[_Piece]:
        """It is empty only once all is done."""
        pieces, taken = list[_Piece](), Counter[_Request]()
        with self._lock:
            self._ready.changed.wait_for(lambda: self._ready or self._ended)
            while len(pieces) < self.model.max_batch and (
                piece := self._ready.take(lambda request: taken[request] < self._share)
            ):
                pieces.append(piece)
                taken[piece[0].request] += 1
            for queue in (self._small, self._large):
                queue.changed.notify(len(queue))
        return pieces

    def _rank_together(self, pieces: list[_Piece], trace: bool) -> None:
        found: Sequence[Prediction | None]
        try:
            groups = [[crop] for _, _, crop in pieces]
            extras = [job.request.extras for job, _, _ in pieces]
            with self.model.calls:
                found = [each for (each,) in self.model.ranker.predictions(groups, trace, extras)]
            self.failure = None
            if self._on_batch:
                self._on_batch(len(pieces))
        except Exception as error:
            self.failure, found = error, [None] * len(pieces)
            for job, _, _ in pieces:
                job.error = error
        for piece, prediction in zip(pieces, found, strict=True):
            self._record(piece, prediction)

    def _record(self, piece: _Piece, prediction: Prediction | None) -> None:
        job, number, _ = piece
        with self._lock:
            job.found[number] = prediction
            whole = len(job.found) == sum(job.sizes)
        if whole:
            self._finish(job)

    def _finish(self, job: _Job) -> None:
        job.image, error, job.error = None, job.error, None
        with self._lock:
            self.waiting -= 1
            self._wake_to_end()
        if not job.future.set_running_or_notify_cancel():
            return
        if error:
            # Its traceback would hold the image until a garbage collection.
            bare = type(error)(*error.args) if isinstance(error, InputError) else error
            return job.future.set_exception(bare)
        found = (job.found[number] for number in sorted(job.found))
        frames = [list(islice(found, size)) for size in job.sizes]
        job.future.set_result(frames if job.request.frames else frames[0])
