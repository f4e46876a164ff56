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
from mwr.bench.speed.timing import check_seconds
from mwr.bundle.manifest import Variant
from mwr.bundle.reader import Bundle
from mwr.bundle.thin.completing import open_whole
from mwr.data.images.loading import Pixels
from mwr.errors import BackendError, MWRError
from mwr.files import PathLike
from mwr.runtime.agreement import compare, ranked
from mwr.runtime.backends.interface import Backend
from mwr.runtime.backends.onnxruntime.cpu import CpuBackend
from mwr.runtime.backends.options import RuntimeOptions
from mwr.runtime.backends.probe import ProbeError
from mwr.runtime.backends.registry import Entry
from mwr.runtime.results.prediction import PredictionColumns
from mwr.runtime.results.reporter import Reporter
from mwr.text import printable, table_of
from mwr.version import __version__

log = logging.getLogger(__name__)

_LEAST_IMAGES, _MOST_IMAGES, _THREADS = 16, 64, 4
# One alone, a padded batch, a split one and a full one. A CPU has no sizes, and needs fewer.
_BATCHES = {"cuda": (1, 3, 22, 1024), "cpu": (1, 8)}

Row = dict[str, Any]


def check(
    bundle: PathLike, inputs: Sequence[PathLike] = (), *, seconds: float = 1.0, **runtime: Any
) -> dict[str, Any]:
    """Hold every backend, CUDA layer and precision that works here to the CPU's ranks.

    The other keywords are the `RuntimeOptions`, and one left at "auto" tries every value.
    Returns what `mwr check --format json` prints.
    """
    check_seconds(seconds)
    source = open_whole(bundle, (options := RuntimeOptions(**runtime)).cache_dir)
    source.check_precision(options.precision)
    source.verify()
    images, made_up = prepared_images(inputs, source.manifest, _LEAST_IMAGES, _MOST_IMAGES)
    checker = _Checker(source, images, options, seconds)
    for entry in options.candidates():
        for chosen in _cuda_layers(entry, options):
            checker.try_backend(entry, chosen)
    if not checker.results:
        reasons = ["{backend} on {device}: {reason}".format(**row) for row in checker.skipped]
        raise BackendError("\n  ".join(["no backend works here:", *reasons]))
    return {
        "mwr-deploy": __version__,
        "python": platform.python_version(),
        "platform": platform.platform(),
        "numpy": np.__version__,
        "bundle": source.path.name,
        "format_version": source.manifest.format_version,
        "most_exact": source.manifest.precisions[0],
        "images": len(images),
        "made_up_images": made_up,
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
            chosen = replace(options, precision=precision, backend=entry.name)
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
        expected = self._expected(backend.variant).as_dict()
        batches = sorted({min(batch, backend.max_batch) for batch in _BATCHES[entry.device]})
        rank = partial(ranked, self.bundle.manifest, backend, self.images)
        try:
            runs = [rank(batch, map) for batch in batches]
            with ThreadPoolExecutor(_THREADS) as pool:
                runs.append(rank(min(3, backend.max_batch), pool.map))
            speeds = {batch: self._fps(backend, batch) for batch in (1, batches[-1])}
        except BackendError as error:
            return _failed(error)
        found = []
        for run in runs:
            wanted = {key: np.resize(expected[key], len(run)) for key in ("rank", "value")}
            found.append(compare(self.bundle.manifest, backend.variant, 0, run.as_dict(), wanted))
        exact = self._expected(self.bundle.manifest.variants[0]).as_dict()
        beside = compare(self.bundle.manifest, backend.variant, 1, runs[0].as_dict(), exact)
        return {
            "same_as_exact": beside.same_percent,
            "shift_from_exact": beside.mean_shift,
            "agrees": all(each.holds for each in found),
            "same_ranks": min(each.same_percent for each in found),
            "shift": max(each.rank_shift for each in found),
            "batches": batches,
            "threads": _THREADS,
            "fps": speeds[1],
            "batch_fps": speeds[batches[-1]],
        }

    def _on_the_cpu(self, variant: Variant) -> PredictionColumns:
        """The same graphs, one image at a time, so that only the backend differs."""
        with closing(CpuBackend(self.bundle, variant, self.options, whole_batches=True)) as cpu:
            return ranked(self.bundle.manifest, cpu, self.images, 1)

    def _fps(self, backend: Backend, batch: int) -> float:
        reporter, done = Reporter(self.bundle.manifest, backend.arrays), 0
        images = self.images.take(range(len(self.images) + batch), axis=0, mode="wrap")
        start = time.perf_counter()
        while not done or time.perf_counter() - start < self.seconds / 2:
            with backend.load(images[done % len(self.images) :][:batch]) as loaded:
                done += len(reporter.report(loaded))
        return done / (time.perf_counter() - start)


def _failed(error: BackendError) -> Row:
    return {"agrees": False, "fps": None, "error": str(error)}


def check_text(result: dict[str, Any]) -> str:
    rows = [
        row | {"agrees": "yes" if row["agrees"] else "NO", "batch": row.get("batches", [None])[-1]}
        for row in result["results"]
    ]
    versions = {name: result[name] for name in ("mwr-deploy", "python")}
    for row in rows:
        versions |= row.get("versions", {})
    lines = [
        "; ".join(dict.fromkeys(row.get("hardware", row["detail"]) for row in rows)),
        ", ".join(map(" ".join, versions.items())),
        f"{result['images']} images, of which {result['made_up_images']} are made up\n",
        table_of(
            rows,
            backend="backend",
            device="device",
            cuda_layer="CUDA layer",
            precision="precision",
            agrees="agrees",
            same_ranks="same rank %",
            same_as_exact=f"same as {result['most_exact']} %",
            shift_from_exact="mean shift",
            fps="fps alone",
            batch="batch",
            batch_fps="fps in it",
        ),
        "",
    ]
    for verdict, key, own in (("Failed", "error", rows), ("Skipped", "reason", result["skipped"])):
        for row in (row for row in own if key in row):
            which = (row[name] for name in ("backend", "device", "cuda_layer", "precision"))
            lines.append(printable(f"{verdict} {', '.join(filter(None, which))}: {row[key]}"))
    return "\n".join(lines).rstrip()
