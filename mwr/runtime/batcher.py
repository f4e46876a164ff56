"""`Batcher`: images that arrive one by one, from many callers, share batches."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from mwr.data.decoding import check_size
from mwr.data.images import ImageLike, image_size, plain_source
from mwr.errors import ImageError, InputError, MWRError, OverloadedError
from mwr.runtime.crops import LARGE_PIXELS, Crop
from mwr.runtime.options import MAX_PIXELS, MAX_QUEUE
from mwr.runtime.prediction import Prediction
from mwr.runtime.predictor import Predictor


@dataclass
class _Job:
    image: Any
    faces: bool
    trace: bool
    bgr: bool
    future: "Future[list[Prediction]]" = field(default_factory=Future)
    crops: list[Crop] = field(default_factory=list)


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
        self, image: ImageLike, *, faces: bool = False, trace: bool = False, bgr: bool = False
    ) -> "Future[list[Prediction]]":
        """A future of the image's one prediction, or with `faces` of one for each face.

        A full queue raises `OverloadedError`. The future of an unreadable image raises
        `ImageError`. An array must stay as it is until the future is done. In asyncio, await
        `asyncio.wrap_future` of it.
        """
        return self.submit_all([image], faces=faces, trace=trace, bgr=bgr)[0]

    def submit_all(
        self,
        images: Sequence[ImageLike],
        *,
        faces: bool = False,
        trace: bool = False,
        bgr: bool = False,
    ) -> "list[Future[list[Prediction]]]":
        """`submit` for several images. The queue takes all of them or none."""
        jobs = [_Job(plain_source(image), faces, trace, bgr) for image in images]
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
                if width * height > LARGE_PIXELS and not large:
                    self._large.submit(self._prepare, job, large=True)
                    return
                if isinstance(
                    crops := self.model.cropper(job.faces, job.bgr)(job.image), ImageError
                ):
                    raise crops
                job.crops = crops
        except Exception as error:
            self._finish(job, error)
            return
        job.image = None
        if not job.crops:
            self._finish(job, [])
            return
        with self._changed:
            # A photo can have hundreds of faces, so the count of images does not bound these.
            self._changed.wait_for(lambda: self._ready_crops < 4 * self.model.max_batch)
            self._ready.append(job)
            self._ready_crops += len(job.crops)
            self._changed.notify_all()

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
                count += len(jobs[-1].crops)
            self._ready_crops -= count
            self._changed.notify_all()
        return jobs

    def _rank_together(self, jobs: list[_Job], trace: bool) -> None:
        try:
            found = self.model.rank_crops([job.crops for job in jobs], trace)
            self.failure = None
            if self._on_batch:
                self._on_batch(sum(map(len, found)))
        except Exception as error:
            self.failure = error
            for job in jobs:
                self._finish(job, error)
            return
        for job, own in zip(jobs, found, strict=True):
            self._finish(job, own)

    def _finish(self, job: _Job, result: list[Prediction] | Exception) -> None:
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
                result = ImageError(*result.args)
            job.future.set_exception(result)
        else:
            job.future.set_result(result)
