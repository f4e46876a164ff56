"""The common part of backends that take and give NumPy arrays."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import cast

import numpy as np

from mwr.bundle.manifest import Variant
from mwr.bundle.reader import Bundle
from mwr.data.images.loading import Pixels
from mwr.errors import ImageError
from mwr.faces.looks import Detector
from mwr.machine import processor_name, usable_cores
from mwr.method.arrays import Array
from mwr.runtime.backends.interface import Batch, Part, Rows, Setup
from mwr.runtime.backends.options import RuntimeOptions
from mwr.runtime.backends.probe import FEATURES, NEIGHBOURS, Outputs, Probe, joined
from mwr.runtime.device_frames import DeviceArray, DeviceFrame

_PROBE_ROWS = 3

Images = Array | Sequence[Pixels]
"""A list is joined a few images at a time, so that no batch is in memory twice."""


class HostBackend(ABC):
    """A whole `Backend`, given a way to run an encoder's graph and a head's."""

    probe_rows = _PROBE_ROWS
    """The size of the batch that the encoders are probed with."""

    def __init__(
        self,
        name: str,
        versions: dict[str, str],
        bundle: Bundle,
        variant: Variant,
        options: RuntimeOptions,
    ) -> None:
        hardware = f"{processor_name()}, {options.threads or usable_cores()} threads"
        self.setup = Setup(name, "cpu", variant.precision, hardware, versions)
        self.manifest, self.variant, self.max_batch = bundle.manifest, variant, options.max_batch
        self.arrays = bundle.arrays(variant)
        # One batch uses every core. More at once would only multiply the memory.
        self.lock = threading.Lock()

    @abstractmethod
    def encode(self, encoder: int, images: Images) -> Array:
        """The features of each image."""

    @abstractmethod
    def run_head(self, index: int, features: Array) -> list[Array]:
        """The head's table, and for the global head the neighbours."""

    def load(self, images: Batch) -> "_LoadedBatch":
        return _LoadedBatch(self, cast(Images, images))

    def embed(self, images: Batch) -> list[Array]:
        with self.lock:
            return [self.encode(n, cast(Images, images)) for n in range(len(self.variant.encoders))]

    def run_heads(self, encoder: int, features: Array) -> Outputs:
        with self.lock:
            return self._outputs(encoder, features)

    def check_probe(self) -> None:
        """Call it before the first use. It raises a `ProbeError` if a result is wrong."""
        probe = Probe(self.manifest.method, self.variant.precision, self.arrays)
        images = probe.images(self.probe_rows)
        references = probe.features(_PROBE_ROWS)
        for encoder in range(len(self.variant.encoders)):
            features = np.concatenate([self.encode(encoder, image[None]) for image in images])
            if len(images) > 1:
                probe.check(encoder, {FEATURES: self.encode(encoder, images)}, {FEATURES: features})
            probe.check_stored(encoder, self._outputs(encoder, features[:1]))
            singly = joined([self._outputs(encoder, row[None]) for row in references])
            probe.check(encoder, self._outputs(encoder, references), singly)

    def _outputs(self, encoder: int, features: Array) -> Outputs:
        outputs = {FEATURES: features}
        for index in self.manifest.method.heads_on(encoder):
            outputs |= zip((index, NEIGHBOURS), self.run_head(index, features), strict=False)
        return outputs

    def frames(self, array: DeviceArray, copy: bool) -> list[DeviceFrame]:
        raise ImageError("the frames are on a GPU and the predictor is on the CPU")

    def detector(self, file: Path) -> Detector | None:
        return None

    def input_buffer(self, count: int) -> Pixels:
        return np.zeros((count, *self.arrays["probe_image"].shape), np.uint8)

    def run_bare(self, part: Part, counts: Mapping[int, int]) -> None:
        for index, count in counts.items():
            if part == "head":
                self.run_head(index, self.arrays["references"][[0] * count])
            elif index < len(self.variant.encoders):
                self.encode(index, self.arrays["probe_image"][None].repeat(count, axis=0))

    def device_memory(self) -> None:
        return None

    def close(self) -> None:
        del self.arrays


class _LoadedBatch:
    def __init__(self, backend: HostBackend, images: Images) -> None:
        self.backend, self.images, self.count = backend, images, len(images)

    def __enter__(self) -> "_LoadedBatch":
        self.backend.lock.acquire()
        return self

    def __exit__(self, *_: object) -> None:
        self.backend.lock.release()

    def start(self) -> tuple[Array, dict[int, Array]]:
        self.features = self.backend.encode(0, self.images)
        table, neighbours = self.backend.run_head(0, self.features)
        return neighbours, {0: table}

    def score(self, wanted: Mapping[int, Rows]) -> dict[int, Array]:
        tables = {}
        for index, rows in wanted.items():
            if len(self.backend.variant.encoders) > 1:
                features = self.backend.encode(index, [self.images[row] for row in rows])
            else:
                features = self.features.take(rows, axis=0)
            tables[index] = self.backend.run_head(index, features)[0]
        return tables
