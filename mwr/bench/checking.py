"""`check`: every backend that works on this machine, held to the CPU's results."""

import logging
import platform
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, replace
from functools import cache, partial
from typing import Any

import numpy as np

from mwr.batch.sources import prepared_images
from mwr.bundle.manifest import Variant
from mwr.bundle.reader import Bundle
from mwr.data.images import Pixels
from mwr.errors import BackendError, InputError, MWRError
from mwr.files import PathLike
from mwr.runtime.agreement import LIMITS, rank_shift
from mwr.runtime.backends.interface import Backend
from mwr.runtime.backends.onnxruntime.cpu import CpuBackend
from mwr.runtime.backends.options import RuntimeOptions
from mwr.runtime.backends.registry import Entry
from mwr.runtime.prediction import PredictionColumns, concatenate
from mwr.runtime.probe import ProbeError, synthetic_images
from mwr.runtime.reporter import Reporter
from mwr.version import __version__

log = logging.getLogger(__name__)

_LEAST_IMAGES, _MOST_IMAGES, _THREADS = 16, 64, 4
# One alone, a padded batch, a split one and a full one. A CPU has no sizes, and needs fewer.
_BATCHES = {"cuda": (1, 3, 22, 1024), "cpu": (1, 8)}

Row = dict[str, Any]


def check(
    bundle: PathLike,
    inputs: Sequence[PathLike] = (),
    *,
    seconds: float = 1.0,
    device: str = "auto",
    backend: str = "auto",
    precision: str = "auto",
    max_batch: int = 64,
    threads: int | None = None,
    cache_dir: PathLike | None = None,
    cuda_layer: str = "auto",
) -> dict[str, Any]:
    """Hold every backend, CUDA layer and precision that works here to the CPU's ranks.

    An option left at "auto" tries every value. Returns what `mwr check --format json` prints.
    """
    if not 0 < seconds <= 3600:
        raise InputError(f"the seconds are above 0 and at most 3600, not {seconds}")
    options = RuntimeOptions(device, backend, precision, max_batch, threads, cache_dir, cuda_layer)
    source = Bundle(bundle)
    source.check_precision(precision)
    source.verify()
    preprocessing = source.manifest.preprocessing
    own = prepared_images(inputs, preprocessing, _MOST_IMAGES)
    images = np.stack([*own, *synthetic_images(_LEAST_IMAGES, preprocessing.size)[len(own) :]])
    checker = _Checker(source, images, options, seconds)
    for entry in options.candidates():
        for chosen in _cuda_layers(entry, options):
            checker.try_backend(entry, chosen)
    if not checker.results:
        reasons = [
            f"{row['backend']} on {row['device']}: {row['reason']}" for row in checker.skipped
        ]
        raise BackendError("\n  ".join(["no backend works here:", *reasons]))
    return {
        "mwr-deploy": __version__,
        "python": platform.python_version(),
        "platform": platform.platform(),
        "numpy": np.__version__,
        "bundle": source.path.name,
        "format_version": source.manifest.format_version,
        "images": len(images),
        "made_up_images": len(images) - len(own),
        "agrees": all(row["agrees"] for row in checker.results),
        "results": checker.results,
        "skipped": checker.skipped,
    }


def _cuda_layers(entry: Entry, options: RuntimeOptions) -> Iterator[RuntimeOptions]:
    for layer in entry.cuda_layers or ("auto",):
        if options.cuda_layer in ("auto", layer) or len(entry.cuda_layers) < 2:
            yield replace(options, cuda_layer=layer)


class _Checker:
    def __init__(
        self, bundle: Bundle, images: Pixels, options: RuntimeOptions, seconds: float
    ) -> None:
        self.bundle, self.images, self.options, self.seconds = bundle, images, options, seconds
        self.results: list[Row] = []
        self.skipped: list[Row] = []
        self._expected = cache(self._on_the_cpu)

    def try_backend(self, entry: Entry, options: RuntimeOptions) -> None:
        layer = options.cuda_layer if entry.cuda_layers else None
        device = f"cuda:{options.gpu}" if entry.device == "cuda" else entry.device
        which: Row = {"backend": entry.name, "device": device, "cuda_layer": layer}
        try:
            detail = entry.load().describe(entry.name, options)
        except MWRError as error:
            self.skipped.append(which | {"precision": None, "reason": str(error)})
            return
        for precision in self.bundle.manifest.precisions:
            if options.precision not in ("auto", precision):
                continue
            log.info("Checking %s%s, %s", entry, f" through {layer}" if layer else "", precision)
            row = which | {"precision": precision, "detail": detail}
            chosen = replace(options, precision=precision)
            try:
                backend = entry.load().open_backend(entry.name, self.bundle, chosen)
            except ProbeError as error:
                self.results.append(row | _failed(error))
            except MWRError as error:
                self.skipped.append(row | {"reason": str(error)})
            else:
                with closing(backend):
                    self.results.append(row | asdict(backend.setup) | self._run(backend, entry))

    def _run(self, backend: Backend, entry: Entry) -> Row:
        expected = self._expected(backend.variant)
        batches = sorted({min(batch, backend.max_batch) for batch in _BATCHES[entry.device]})
        rank = partial(self._rank, backend, Reporter(self.bundle.manifest, backend.arrays))
        try:
            runs = [rank(batch, map) for batch in batches]
            with ThreadPoolExecutor(_THREADS) as pool:
                runs.append(rank(min(3, backend.max_batch), pool.map))
            speeds = {batch: self._fps(backend, batch) for batch in (1, batches[-1])}
        except BackendError as error:
            return _failed(error)
        method, shifts, same = self.bundle.manifest.method, [], []
        place = self.bundle.manifest.units.place
        for run in runs:
            rows = np.arange(len(run)) % len(self.images)
            same.append(float(np.mean(run.rank == expected.rank[rows])))
            # The unrounded values too, since made-up images can all have one rank.
            shifts += [
                rank_shift(method, place(run[key]), place(expected[key][rows]))
                for key in ("rank", "value")
            ]
        return {
            "agrees": max(shifts) <= LIMITS[backend.setup.precision][1],
            "same_ranks": 100 * min(same),
            "shift": max(shifts),
            "batches": batches,
            "threads": _THREADS,
            "fps": speeds[1],
            "batch_fps": speeds[batches[-1]],
        }

    def _rank(
        self, backend: Backend, reporter: Reporter, batch: int, apply: Any
    ) -> PredictionColumns:
        """Every image, in full batches. The last is filled from the start of the list."""

        def one_batch(start: int) -> PredictionColumns:
            images = self.images.take(range(start, start + batch), axis=0, mode="wrap")
            with backend.load(images) as loaded:
                return reporter.columns(loaded)

        return concatenate(list(apply(one_batch, range(0, len(self.images), batch))))

    def _on_the_cpu(self, variant: Variant) -> PredictionColumns:
        """The same graphs, one image at a time, so that only the backend differs."""
        with closing(CpuBackend(self.bundle, variant, self.options, plain_graphs=True)) as cpu:
            return self._rank(cpu, Reporter(self.bundle.manifest, cpu.arrays), 1, map)

    def _fps(self, backend: Backend, batch: int) -> float:
        reporter, done, start = (
            Reporter(self.bundle.manifest, backend.arrays),
            0,
            time.perf_counter(),
        )
        images = self.images.take(range(len(self.images) + batch), axis=0, mode="wrap")
        while not done or time.perf_counter() - start < self.seconds / 2:
            with backend.load(images[done % len(self.images) :][:batch]) as loaded:
                done += len(reporter.columns(loaded))
        return done / (time.perf_counter() - start)


def _failed(error: BackendError) -> Row:
    return {"agrees": False, "fps": None, "error": str(error)}
