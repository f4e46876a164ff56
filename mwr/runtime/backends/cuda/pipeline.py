"""A batch's way through the GPU.

Two batches can be in flight, each in a slot of its own and on a thread of its own. A thread queues
a round on the encoders' streams and waits for it once. While it walks or fills its slot, the
card works on the other batch. Streams wait for each other on the device, through events.
"""

import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from queue import SimpleQueue

from mwr.arrays import Array
from mwr.errors import BackendError
from mwr.images import Pixels
from mwr.progress import progress
from mwr.runtime.backends.cuda.encoder_stream import EncoderStream, results_of
from mwr.runtime.backends.cuda.layer import Cuda
from mwr.runtime.backends.cuda.loader import Loader, Slot
from mwr.runtime.backends.cuda.plan import plan_encoders
from mwr.runtime.backends.cuda.probing import probe_stream
from mwr.runtime.backends.cuda.runner import Runner
from mwr.runtime.backends.interface import Batch, Part, Rows, Setup
from mwr.runtime.bundle import Bundle
from mwr.runtime.device_frames import DeviceArray, DeviceFrame
from mwr.runtime.manifest import Variant
from mwr.runtime.options import RuntimeOptions
from mwr.runtime.probe import NEIGHBOURS, Outputs, Probe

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
        self.setup, self.variant, self.ranks = setup, variant, arrays["ranks"]
        self._cuda, self.max_batch = cuda, options.max_batch
        probe = Probe(manifest.method, variant.precision, arrays)
        images = probe.images(self.max_batch)
        self._streams: list[EncoderStream] = []
        with cuda.current():
            self._free_at_first = cuda.free_memory()
            self._loader = Loader(cuda, options.gpu, manifest.preprocessing.size, self.max_batch)
            slots = [self._loader.new_slot(index) for index in range(_SLOTS)]
            inputs = [slot.images for slot in slots]
            for plan in progress(plan_encoders(bundle, variant, self.max_batch), "encoders"):
                self._streams.append(EncoderStream(cuda, runner, plan, manifest, arrays, inputs))
                probe_stream(self._streams[-1], probe, images, inputs)
                runner.accept()
        self._vacant: SimpleQueue[Slot] = SimpleQueue()
        for slot in slots:
            self._vacant.put(slot)
        # Held to queue a round, and not to wait for it.
        self._queueing = threading.Lock()
        self._finalizer = weakref.finalize(self, release, cuda, runner)
        self._finalizer.atexit = False

    @contextmanager
    def load(self, images: Batch) -> Iterator["_LoadedBatch"]:
        with self._cuda.current():
            slot = self._vacant.get()
            try:
                self._loader.fill(slot, images)
                yield _LoadedBatch(self, slot, len(images))
            except BaseException:
                # Queued work still uses the slot and the caller's images.
                for stream in (slot.stream, *(each.stream for each in self._streams)):
                    with suppress(Exception):  # The fault that led here is the one to report.
                        self._cuda.wait(stream)
                raise
            finally:
                self._vacant.put(slot)

    def run_round(self, slot: Slot, count: int, wanted: Mapping[int, Rows]) -> Outputs:
        """Run encoders side by side, each with its heads, on those rows of a slot."""
        cuda, launched = self._cuda, []
        with self._queueing:
            for encoder, rows in wanted.items():
                own = self._streams[encoder]
                if not encoder:  # The first round. Its wait covers the upload for the later ones.
                    cuda.follow(own.stream, slot.stream)
                launched.append((own.launch(slot.index, count, rows), len(rows)))
            for encoder in wanted:
                cuda.follow(slot.stream, self._streams[encoder].stream)
        cuda.wait(slot.stream)
        outputs: Outputs = {}
        for passes, length in launched:
            outputs |= results_of(passes, length)
        return outputs

    def frames(self, array: DeviceArray, copy: bool) -> list[DeviceFrame]:
        return self._loader.accept(array, copy)

    def input_buffer(self, count: int) -> Pixels:
        with self._cuda.current():
            return self._loader.lend(count)

    def run_bare(self, part: Part, counts: Mapping[int, int]) -> None:
        with self._queueing, self._cuda.current():
            for encoder, count in counts.items():
                self._streams[encoder].launch_bare(part, count)
            for encoder in counts:
                self._cuda.wait(self._streams[encoder].stream)

    def device_memory(self) -> int:
        with self._cuda.current():
            return self._free_at_first - self._cuda.free_memory()

    def close(self) -> None:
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

    def start(self) -> tuple[Array, Outputs]:
        tables = self.score({0: range(self.count)})
        return tables.pop(NEIGHBOURS), tables

    def score(self, wanted: Mapping[int, Rows]) -> Outputs:
        return self.pipeline.run_round(self.slot, self.count, wanted)
