"""What the GPU path costs on the host, beside an earlier commit's. It needs no GPU.

python -m benchmarks.host SIX SHARED IMAGES > benchmarks/host.json

SIX and SHARED are bundles with six encoders and with one. Each commit runs in a process of its
own, through the real cuda-bindings, over the tests' driver. A first pass computes the results. In
the timed passes the driver does no work, and only hands those results back.
"""

import argparse
import json
import multiprocessing
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

ROOT = Path(__file__).parent.parent
ROWS = (("six", 1), ("six", 64), ("shared", 64))
IMAGES, ROUNDS, SECONDS = 128, 9, 0.5
COUNTS = ("waits", "launches", "copy_calls", "uploads", "downloads", "copies")

_worker: dict[str, Any] = {}


def _start_worker(source: str) -> None:
    sys.path.insert(0, source)
    from tests.simulated_gpu.card import Card
    from tests.simulated_gpu.tensorrt import tensorrt

    _worker["card"] = card = Card()
    card.plug_in()
    sys.modules["tensorrt"] = tensorrt(card, "tensorrt", "11.0.0")


def _prepare(bundle: str, folder: str, batch: int, cache: str) -> dict[str, Any]:
    """Record one pass over the images. Returns the ranks, and the counts for each call."""
    import numpy as np

    from mwr import Predictor
    from mwr.images import images_under, load_image
    from tests.simulated_gpu.card import RECORD, REPLAY, WORK

    card = _worker["card"]
    card.set_mode(WORK)
    if _worker.get("bundle") != bundle:
        model = Predictor(bundle, "cuda", backend="tensorrt", cache_dir=cache)
        model.warm_up()
        _worker.setdefault("models", []).append(model)
        _worker["bundle"] = bundle
    model, files = _worker["models"][-1], list(images_under(Path(folder)))
    files = np.random.default_rng(0).choice(np.array(files), IMAGES, replace=False).tolist()
    images = np.stack([model.manifest.preprocessing(load_image(file)) for file in files])
    batches = np.split(images, IMAGES // batch)

    def one_pass() -> list[Any]:
        return [model.predict_batch(each, prepared=True) for each in batches]

    card.set_mode(RECORD)
    with card.counting() as counts:
        found = one_pass()
    card.set_mode(REPLAY)
    assert one_pass() == found
    _worker["pass"] = one_pass
    ranks = [each.rank for call in found for each in call]
    return {"ranks": ranks} | {name: counts[name] / len(batches) for name in COUNTS}


def _time() -> tuple[float, float]:
    """Milliseconds for each call: in all, and with no kernel queued."""
    card, calls = _worker["card"], 0
    one_pass: Callable[[], list[Any]] = _worker["pass"]
    busy, start = card.busy_seconds(), time.perf_counter()
    while time.perf_counter() - start < SECONDS:
        calls += len(one_pass())
    seconds, busy = time.perf_counter() - start, card.busy_seconds() - busy
    assert not card.take_mistakes()
    return 1000 * seconds / calls, 1000 * (seconds - busy) / calls


def measure(bundles: dict[str, str], images: str, against: str) -> dict[str, Any]:
    from importlib.metadata import version

    from mwr.runtime.machine import processor_name

    rows = []
    with ExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory())
        archive = subprocess.check_output(["git", "archive", against, "mwr"], cwd=ROOT)
        subprocess.run(["tar", "-xC", folder], input=archive, check=True)
        spawn = multiprocessing.get_context("spawn")
        workers = {
            name: stack.enter_context(ProcessPoolExecutor(1, spawn, _start_worker, (source,)))
            for name, source in (("before", folder), ("now", str(ROOT)))
        }
        for model, batch in ROWS:
            found = {
                name: each.submit(
                    _prepare, bundles[model], images, batch, f"{folder}/{name}"
                ).result()
                for name, each in workers.items()
            }
            assert found["before"].pop("ranks") == found["now"].pop("ranks")
            # They take turns, so that a slow moment of the machine does not fall on one alone.
            rounds = [
                {name: each.submit(_time).result() for name, each in workers.items()}
                for _ in range(ROUNDS)
            ]
            for name, own in found.items():
                times = zip(*(each[name] for each in rounds), strict=True)
                own["host_ms"], own["exposed_ms"] = map(statistics.median, times)
            share = found["now"]["exposed_ms"] / found["before"]["exposed_ms"]
            rows.append({"model": model, "batch": batch, "exposed_share": share} | found)
    versions = {name: version(name) for name in ("cuda-bindings", "numpy")}
    return {"hardware": processor_name(), "versions": versions, "before": against, "rows": rows}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Time the host's part of the GPU path.")
    for argument in ("six", "shared", "images"):
        parser.add_argument(argument)
    parser.add_argument("--against", default="5d71c49", help="The commit to compare with.")
    given = parser.parse_args()
    result = measure({"six": given.six, "shared": given.shared}, given.images, given.against)
    print(json.dumps(result, indent=1))
