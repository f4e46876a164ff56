"""`Batcher`: images that arrive one by one, from many callers, share batches."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from mwr.data.decoding import check_size
from mwr.data.images import ImageLike, has_frames, image_size, load_frames, plain_source
from mwr.errors import ImageError, InputError, MWRError, OverloadedError
from mwr.runtime.crops import LARGE_PIXELS, Crop, Cropper
from mwr.runtime.options import MAX_PIXELS, MAX_QUEUE
from mwr.runtime.prediction import Prediction
from mwr.runtime.predictor import Predictor


@dataclass
class _Job:
    image: Any
    cropper: Cropper
    trace: bool
    frames: bool
    future: "Future[Any]" = field(default_factory=Future)
    crops: list[list[Crop]] = field(default_factory=list)
    """For each frame."""

    @property
    def size(self) -> int:
        return sum(map(len, self.crops))


class Batcher:
    """Ranks what many threads or tasks hand in. Those that arrive during one batch make the next,
    so a lone image waits for no timer.

    At most `max_queue` images are in work or waiting. One of more than `max_pixels` is refused
    before it is decoded. `on_batch` is told each batch's size. The attribute `waiting` counts the
    images, and `failure` has the backend's error if the last batch failed.
    """

    def __init__(
        self,
        model: Predictor,
        *,
        max_queue: int = MAX_QUEUE,
        max_pixels: int = MAX_PIXELS,
        on_batch: Callable[[int], None] | None = None,
    ) -> None:
        if min(max_queue, max_pixels) < 1:
            raise InputError("the queue needs room for one image, and an image for one pixel")
        self.model, self.max_queue, self.waiting = model, max_queue, 0
        self.failure: Exception | None = None
        self._max_pixels, self._on_batch = max_pixels, on_batch
        self._changed, self._closed = threading.Condition(), False
        self._ready: deque[_Job] = deque()
        self._ready_crops = 0
        self._small = ThreadPoolExecutor(model.threads, "mwr-decode")
        # Large pictures wait apart, so that they hold up no small one.
        self._large = ThreadPoolExecutor(1, "mwr-decode-large")
        # A GPU runs one batch while the next is uploaded.
        count = 1 if model.setup.device == "cpu" else 2
        self._rankers = [threading.Thread(target=self._rank, daemon=True) for _ in range(count)]
        for thread in self._rankers:
            thread.start()

    def submit(
        self,
        image: ImageLike,
        *,
        faces: bool = False,
        aligned: bool = False,
        trace: bool = False,
        bgr: bool = False,
    ) -> "Future[list[Prediction]]":
        """A future of a list with what `predict` gives, or with `faces` what `predict_faces` gives.

        A full queue raises `OverloadedError`. The future of an unreadable image raises
        `ImageError`. An array must stay as it is until the future is done. In asyncio, await
        `asyncio.wrap_future` of it.
        """
        return self.submit_all([image], faces=faces, aligned=aligned, trace=trace, bgr=bgr)[0]

    def submit_all(
        self,
        images: Sequence[ImageLike],
        *,
        faces: bool = False,
        aligned: bool = False,
        trace: bool = False,
        bgr: bool = False,
        frames: bool = False,
    ) -> "list[Future[Any]]":
        """`submit` for several images. The queue takes all of them or none.

        With `frames`, a future gives a list for each frame of an animation or each page of a TIFF.
        """
        cropper = self.model.cropper(faces, bgr, aligned=aligned)
        jobs = [_Job(plain_source(image), cropper, trace, frames) for image in images]
        with self._changed:
            if self._closed:
                raise MWRError("this Batcher is closed")
            self.check_room(len(jobs))
            self.waiting += len(jobs)
        for job in jobs:
            self._small.submit(self._prepare, job)
        return [job.future for job in jobs]

    def check_room(self, count: int = 1) -> None:
        """Raise `OverloadedError` if the queue has no room for that many images now."""
        if self.waiting + count > self.max_queue:
            raise OverloadedError(f"{self.waiting} images are waiting already: try again shortly")

    def close(self) -> None:
        """Finish the images that were handed in. The model stays open."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for thread in self._rankers:
            thread.join()
        self._small.shutdown()
        self._large.shutdown()

    def __enter__(self) -> "Batcher":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _prepare(self, job: _Job, large: bool = False) -> None:
        try:
            if not job.future.cancelled():
                width, height = image_size(job.image)
                check_size(width, height, self._max_pixels)
                several = job.frames and has_frames(job.image)
                if (several or width * height > LARGE_PIXELS) and not large:
                    self._large.submit(self._prepare, job, large=True)
                    return
                for image in self._frames(job.image) if several else [job.image]:
                    if isinstance(crops := job.cropper(image), ImageError):
                        raise crops
                    job.crops.append(crops)
        except Exception as error:
            self._finish(job, error)
            return
        job.image = None
        if not job.size:
            self._finish(job, [[] for _ in range(max(1, len(job.crops)))])
            return
        with self._changed:
            # A photo can have hundreds of faces, so the count of images does not bound these.
            self._changed.wait_for(lambda: self._ready_crops < 4 * self.model.max_batch)
            self._ready.append(job)
            self._ready_crops += job.size
            self._changed.notify_all()

    def _frames(self, source: Any) -> Iterator[ImageLike]:
        pixels, bits = 0, self.model.manifest.preprocessing.bits
        for count, (image, _) in enumerate(load_frames(source, bits), 1):
            pixels += image.width * image.height
            if pixels > self._max_pixels or count > self.max_queue:
                most = f"{self.max_queue} frames, and {self._max_pixels:,} pixels in all"
                raise ImageError(f"the image is past the limit of {most}")
            yield image

    def _rank(self) -> None:
        while jobs := self._next_jobs():
            for trace in {job.trace for job in jobs}:
                self._rank_together([job for job in jobs if job.trace == trace], trace)

    def _next_jobs(self) -> list[_Job]:
        """None are left only once it is closed."""
        jobs, count = list[_Job](), 0
        with self._changed:
            self._changed.wait_for(lambda: self._ready or (self._closed and not self.waiting))
            while self._ready and count < self.model.max_batch:
                jobs.append(self._ready.popleft())
                count += jobs[-1].size
            self._ready_crops -= count
            self._changed.notify_all()
        return jobs

    def _rank_together(self, jobs: list[_Job], trace: bool) -> None:
        try:
            found = self.model.rank_crops([each for job in jobs for each in job.crops], trace)
            self.failure = None
            if self._on_batch:
                self._on_batch(sum(map(len, found)))
        except Exception as error:
            self.failure = error
            for job in jobs:
                self._finish(job, error)
            return
        rest = iter(found)
        for job in jobs:
            self._finish(job, list(islice(rest, len(job.crops))))

    def _finish(self, job: _Job, result: list[list[Prediction]] | Exception) -> None:
        job.image = None
        with self._changed:
            self.waiting -= 1
            if self._closed:
                self._changed.notify_all()
        if not job.future.set_running_or_notify_cancel():
            return
        if isinstance(result, Exception):
            if isinstance(result, ImageError):
                # Its traceback would hold the image until a garbage collection.
                result = type(result)(*result.args)
            job.future.set_exception(result)
        else:
            job.future.set_result(result if job.frames else result[0])
