"""What the GPU path costs on the host, beside an earlier commit's. It needs no GPU.

python -m benchmarks.host SIX SHARED IMAGES

SIX and SHARED are bundles with six encoders and with one. Each commit runs in a process of its
own, through the real cuda-bindings, over the tests' driver. A first pass computes the results. In
the timed passes the driver does no work. It hands those results back, and lets each encoder's time
pass. The time in which no encoder runs is the host's time that the device cannot overlap.
"""

import argparse
import importlib
import json
import multiprocessing
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.against import RELEASE, ROOT, checkout, in_format_1

ROWS = (
    ("six", 1, "calls"),
    *((model, 64, way) for model in ("six", "shared") for way in ("stream", "calls", "pinned")),
)
"""`calls` is one batch after another, and `stream` many batches in one call. `pinned` is `calls`
with `input_buffer` and `columns=True`, for a commit that has them.
"""
IMAGES, STREAM_BATCHES, ROUNDS, SECONDS = 64, 32, 9, 0.5
COUNTS = ("waits", "launches", "copy_calls", "uploads", "downloads", "copies")

_worker: dict[str, Any] = {}


def _start_worker(source: str) -> None:
    sys.path.insert(0, source)
    from tests.simulated_gpu.card import Card
    from tests.simulated_gpu.tensorrt import tensorrt

    _worker["card"] = card = Card()
    card.plug_in()
    # VGG16 on an H200. Overlap needs only that an encoder takes longer than the host.
    card.encoder_seconds = lambda images: (0.15 + 0.07 * images) / 1000
    sys.modules["tensorrt"] = tensorrt(card, "tensorrt", "11.0.0")


def _prepare(bundle: str, folder: str, batch: int, way: str, cache: str) -> dict[str, Any]:
    """Record one pass over the images. Returns the ranks, and the counts for each call."""
    import numpy as np

    from mwr import Predictor
    from tests.simulated_gpu.card import RECORD, REPLAY, WORK

    reading = importlib.import_module("mwr.images")  # The name that every commit has.
    card = _worker["card"]
    card.set_mode(WORK)
    if _worker.get("bundle") != bundle:
        model = Predictor(bundle, "cuda", backend="tensorrt", cache_dir=cache)
        model.warm_up()
        _worker.setdefault("models", []).append(model)
        _worker["bundle"] = bundle
    model, files = _worker["models"][-1], list(reading.images_under(Path(folder)))
    files = np.random.default_rng(0).choice(np.array(files), IMAGES, replace=False).tolist()
    images = np.stack([model.manifest.preprocessing(reading.load_image(file)) for file in files])
    options: dict[str, Any] = {"prepared": True}
    batches = np.split(images, IMAGES // batch)
    card.set_mode(RECORD)
    ranks = [each.rank for some in batches for each in model.predict_batch(some, **options)]
    card.set_mode(REPLAY)
    calls = [np.concatenate([images] * STREAM_BATCHES)] if way == "stream" else batches
    if way == "pinned" and hasattr(model, "input_buffer"):
        calls, options["columns"] = [model.input_buffer()], True
        calls[0][:] = images

    def one_pass() -> int:
        return sum(len(model.predict_batch(each, **options)) for each in calls) // batch

    replayed = [each.rank for some in calls for each in model.predict_batch(some, prepared=True)]
    assert replayed == ranks * (len(replayed) // IMAGES)
    with card.counting() as counts:
        count = one_pass()
    _worker["pass"] = one_pass
    return {"ranks": ranks} | {name: counts[name] / count for name in COUNTS}


def _exposed_ms() -> float:
    """For each batch, the time in which no encoder runs."""
    card, batches = _worker["card"], 0
    busy, start = card.busy_seconds(), time.perf_counter()
    while time.perf_counter() - start < SECONDS:
        batches += _worker["pass"]()
    seconds, busy = time.perf_counter() - start, card.busy_seconds() - busy
    assert not card.take_mistakes()
    return float(1000 * (seconds - busy) / batches)


def measure(bundles: dict[str, str], images: str, against: str) -> dict[str, Any]:
    from importlib.metadata import version

    from mwr.runtime.machine import processor_name

    rows = []
    with ExitStack() as stack:
        folder = str(checkout(against, Path(stack.enter_context(TemporaryDirectory()))))
        bundles = {name: in_format_1(path, Path(folder, name)) for name, path in bundles.items()}
        spawn = multiprocessing.get_context("spawn")
        workers = {
            name: stack.enter_context(ProcessPoolExecutor(1, spawn, _start_worker, (source,)))
            for name, source in (("before", folder), ("now", str(ROOT)))
        }
        for model, batch, way in ROWS:
            work = bundles[model], images, batch, way
            found = {
                name: each.submit(_prepare, *work, f"{folder}/{name}").result()
                for name, each in workers.items()
            }
            assert found["before"].pop("ranks") == found["now"].pop("ranks")
            # They take turns, so that a slow moment of the machine does not fall on one alone.
            rounds = [
                {name: each.submit(_exposed_ms).result() for name, each in workers.items()}
                for _ in range(ROUNDS)
            ]
            for name, own in found.items():
                own["exposed_ms"] = statistics.median(each[name] for each in rounds)
            share = found["now"]["exposed_ms"] / found["before"]["exposed_ms"]
            rows.append({"model": model, "batch": batch, "way": way, "share": share} | found)
    versions = {name: version(name) for name in ("cuda-bindings", "numpy")}
    return {"hardware": processor_name(), "versions": versions, "before": against, "rows": rows}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Time the host's part of the GPU path.")
    for argument in ("six", "shared", "images"):
        parser.add_argument(argument)
    parser.add_argument("--against", default=RELEASE, help="The commit to compare with.")
    given = parser.parse_args()
    result = measure({"six": given.six, "shared": given.shared}, given.images, given.against)
    print(json.dumps(result, indent=1))
