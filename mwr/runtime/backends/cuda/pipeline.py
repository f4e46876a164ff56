"""A batch's way through the GPU.

Two batches can be in flight, each in a slot of its own and on a thread of its own. A thread queues
a round on the encoders' streams and waits for it once. While it walks or fills its slot, the
card works on the other batch. Streams wait for each other on the device, through events.
"""

import logging
import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue

import numpy as np

from mwr.bundle.manifest import Variant
from mwr.bundle.reader import Bundle
from mwr.data.images.loading import Pixels
from mwr.errors import BackendError
from mwr.faces.looks import Detector
from mwr.method.arrays import Array
from mwr.progress import progress
from mwr.runtime.backends.cuda.encoder_stream import EncoderStream, results_of
from mwr.runtime.backends.cuda.layer import Cuda
from mwr.runtime.backends.cuda.loader import Loader, Slot
from mwr.runtime.backends.cuda.plan import plan_encoders
from mwr.runtime.backends.cuda.probing import probe_stream
from mwr.runtime.backends.cuda.runner import Runner
from mwr.runtime.backends.interface import Batch, Part, Rows, Setup
from mwr.runtime.backends.options import RuntimeOptions
from mwr.runtime.backends.probe import FEATURES, NEIGHBOURS, Outputs, Probe, joined
from mwr.runtime.device_frames import DeviceArray, DeviceFrame

log = logging.getLogger(__name__)

# One batch is on the device while the host works on the other. More would only wait.
_SLOTS = 2


class Pipeline:
    """Making one loads, captures and probes all that a batch of up to `max_batch` can need.

    Once made, it owns `cuda` and `runner`, and closes them.
    """

    def __init__(
        self,
        setup: Setup,
        cuda: Cuda,
        runner: Runner,
        bundle: Bundle,
        variant: Variant,
        options: RuntimeOptions,
    ) -> None:
        manifest, arrays = bundle.manifest, bundle.arrays(variant)
        self.setup, self.variant, self.arrays = setup, variant, arrays
        self.cuda, self.max_batch = cuda, options.max_batch
        self._runner, self._preprocessing = runner, manifest.preprocessing
        probe = Probe(manifest.method, variant.precision, arrays)
        images = probe.images(self.max_batch)
        self.streams: list[EncoderStream] = []
        with cuda.current():
            self._free_at_first = cuda.free_memory()
            self._loader = Loader(cuda, options.gpu, manifest.preprocessing.size, self.max_batch)
            slots = [self._loader.new_slot(index) for index in range(_SLOTS)]
            for plan in progress(plan_encoders(bundle, variant, self.max_batch), "encoders"):
                self.streams.append(EncoderStream(cuda, runner, plan, manifest, arrays, slots))
                probe_stream(self.streams[-1], probe, images, slots)
                runner.accept()
        self._vacant: SimpleQueue[Slot] = SimpleQueue()
        for slot in slots:
            self._vacant.put(slot)
        # Held to queue a round, and not to wait for it.
        self.queueing = threading.Lock()
        # With separate encoders, held from a batch's first round until its second is queued. Two
        # batches that went in step would end together, and the card would idle while both fill.
        self.lead = threading.Lock()
        self._finalizer = weakref.finalize(self, release, cuda, runner)
        self._finalizer.atexit = False

    @contextmanager
    def load(self, images: Batch) -> Iterator["_LoadedBatch"]:
        with self.cuda.current():
            batch = _LoadedBatch(self, self._vacant.get(), len(images))
            try:
                batch.uploading = self._loader.fill(batch.slot, images)
                yield batch
            except BaseException:
                # Queued work still uses the slot and the caller's images.
                for stream in (batch.slot.stream, *(each.stream for each in self.streams)):
                    with suppress(Exception):  # The fault that led here is the one to report.
                        self.cuda.wait(stream)
                raise
            finally:
                batch.give_way()
                self._vacant.put(batch.slot)

    def embed(self, images: Batch) -> list[Array]:
        with self.load(images) as batch:
            batch.start()
            others = batch.run(dict.fromkeys(range(1, len(self.streams)), range(batch.count)))
            return [batch.features.copy(), *(each[FEATURES].copy() for each in others.values())]

    def run_heads(self, encoder: int, features: Array) -> Outputs:
        stream = self.streams[encoder]
        most, parts = stream.plan.sizes[-1], []
        with self.queueing, self.cuda.current():
            for start in range(0, len(features), most):
                own = features[start : start + most]
                size = next(size for size in stream.plan.sizes if size >= len(own))
                parts.append(stream.run_heads(np.resize(own, (size, own.shape[1]))))
        return {key: rows[: len(features)] for key, rows in joined(parts).items()}

    def frames(self, array: DeviceArray, copy: bool) -> list[DeviceFrame]:
        return self._loader.accept(array, copy)

    def detector(self, file: Path) -> Detector | None:
        from mwr.runtime.backends.cuda.faces.opening import open_detector

        try:
            return open_detector(self.cuda, self._runner, self._loader, self._preprocessing, file)
        except BackendError as error:
            log.warning("Faces are found on the CPU, since %s", error)
            return None

    def input_buffer(self, count: int) -> Pixels:
        with self.cuda.current():
            return self._loader.lend(count)

    def run_bare(self, part: Part, counts: Mapping[int, int]) -> None:
        with self.queueing, self.cuda.current():
            for encoder, count in counts.items():
                self.streams[encoder].launch_bare(part, count)
            for encoder in counts:
                self.cuda.wait(self.streams[encoder].stream)

    def device_memory(self) -> int:
        with self.cuda.current():
            return self._free_at_first - self.cuda.free_memory()

    def close(self) -> None:
        self._loader.closed = True
        self._finalizer()


def unload(cuda: Cuda, runner: Runner) -> None:
    """Queued work needs the CUDA graphs, they need the engines, and those need the memory."""
    with suppress(BackendError), cuda.current():
        cuda.finish()
        runner.unload()
        cuda.free()


def release(cuda: Cuda, runner: Runner) -> None:
    unload(cuda, runner)
    cuda.close()


class _LoadedBatch:
    def __init__(self, pipeline: Pipeline, slot: Slot, count: int) -> None:
        self.pipeline, self.slot, self.count = pipeline, slot, count
        self.uploading = self._leads = False

    def start(self) -> tuple[Array, Outputs]:
        pipeline, slot = self.pipeline, self.slot
        cuda, first = pipeline.cuda, pipeline.streams[0]
        if len(pipeline.streams) > 1:
            self._leads = pipeline.lead.acquire()
        with pipeline.queueing:
            if self.uploading:
                cuda.follow(first.stream, slot.stream)
                passes = first.launch(slot.index, self.count, range(self.count))
            else:
                passes = [first.from_host[slot.index]]
                passes[0].launch()
            cuda.follow(slot.stream, first.stream)
        cuda.wait(slot.stream)
        tables = dict(results_of(passes, self.count))
        self.features = tables.pop(FEATURES)
        return tables.pop(NEIGHBOURS), tables

    def score(self, wanted: Mapping[int, Rows]) -> Outputs:
        return {index: outputs[index] for index, outputs in self.run(wanted).items()}

    def run(self, wanted: Mapping[int, Rows]) -> dict[int, Outputs]:
        """The encoders run side by side. The first round's wait has covered the upload."""
        cuda, streams, slot = self.pipeline.cuda, self.pipeline.streams, self.slot
        with self.pipeline.queueing:
            queued = {
                n: streams[n].launch(slot.index, self.count, rows) for n, rows in wanted.items()
            }
            for encoder in wanted:
                cuda.follow(slot.stream, streams[encoder].stream)
        self.give_way()
        cuda.wait(slot.stream)
        return {n: results_of(passes, len(wanted[n])) for n, passes in queued.items()}

    def give_way(self) -> None:
        if self._leads:
            self._leads = False
            self.pipeline.lead.release()
