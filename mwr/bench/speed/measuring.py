"""One batch size's figures: every precision and baseline, timed on the same images."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from mwr.bench.speed.breakdown import Breakdown, break_down
from mwr.bench.speed.timing import LEAST_ROUNDS, Contender, one_by_one, race
from mwr.bench.speed.workload import Workload
from mwr.data.images.loading import Pixels
from mwr.runtime.backends.interface import Part
from mwr.runtime.predictor import Predictor

_PARTS = ("decode", "resize", "upload", "encoder", "head", "walk", "probabilities", "call")
# A slow model still gets this many images, since the passes that one needs vary.
LEAST_IMAGES = 4
# Enough that the first and the last batch of a stream, which overlap with nothing, count little.
_STREAM_BATCHES = 64
_ROUND_SECONDS = 0.5

Row = dict[str, Any]
Baseline = Callable[[Pixels], list[int]]


def measure(
    models: list[Predictor],
    rivals: dict[str, Baseline],
    work: Workload,
    batch: int,
    seconds: float,
) -> tuple[list[Row], dict[str, Row]]:
    arrays = [work.arrays[work.rows(n, batch)] for n in range(math.ceil(len(work.files) / batch))]
    (once,) = one_by_one(lambda n: models[0].predict_batch(arrays[n], prepared=True))([0])
    calls = min(len(arrays), math.ceil(max(LEAST_IMAGES / batch, seconds / LEAST_ROUNDS / once)))
    files = [[work.files[row] for row in work.rows(n, batch)] for n in range(calls)]
    breakdowns = [[break_down(model, some) for some in files] for model in models]
    # The shorter the turns, the more alike the machine is for every contender.
    rounds = max(LEAST_ROUNDS, int(seconds / max(calls * once, _ROUND_SECONDS)))
    laps = max(1, min(_STREAM_BATCHES, int(seconds / rounds / once)) // calls)
    contenders: dict[tuple[str, int], Contender] = {}
    for index, model in enumerate(models):
        model.ranker.max_batch = batch
        for name, each in _contenders(model, arrays, files, breakdowns[index], laps).items():
            contenders[name, index] = each
    for name, rival in rivals.items():
        contenders[name, 0] = one_by_one(lambda n, rival=rival: rival(arrays[n]))  # type: ignore[misc]
    timings = race(contenders, calls, seconds, rounds)
    theirs = {
        name: {"batch": batch, **timings[name, 0].summary(batch), "spread": timings[name, 0].spread}
        for name in rivals
    }
    ours, images = [], calls * batch
    for index, (model, own) in enumerate(zip(models, breakdowns, strict=True)):
        timing = timings["arrays", index]
        row: Row = asdict(model.setup) | {"batch": batch, "images": images, **timing.summary(batch)}
        row |= {
            f"{name}_fps": timings[name, index].fps(batch) for name in ("stream", "jpeg", "ceiling")
        }
        others = {name: each["fps"] for name, each in theirs.items()} | {
            "ceiling": row["ceiling_fps"]
        }
        row["ratios"] = {name: row["fps"] / fps for name, fps in others.items()}
        row["passes"] = (
            sum(each.passes(len(model.backend.variant.encoders)) for each in own) / images
        )
        times = {name: sum(each.seconds[name] for each in own) / images for name in own[0].seconds}
        times |= {
            "encoder": 1 / row["ceiling_fps"],
            "head": 1 / timings["heads", index].fps(batch),
        }
        row["breakdown_ms"] = {name: 1000 * times[name] for name in _PARTS if name in times}
        if "probabilities" in times:
            row["probabilities_percent"] = 100 * times["probabilities"] / times["call"]
        ours.append(row | {"spread": timing.spread})
    return ours, theirs


def _contenders(
    model: Predictor,
    arrays: list[Pixels],
    files: list[list[str]],
    breakdowns: list[Breakdown],
    laps: int,
) -> dict[str, Contender]:
    """A stream of arrays goes through the batches `laps` times."""

    def stream(batches: Sequence[Any], laps: int, **options: Any) -> Contender:
        def run(numbers: Sequence[int]) -> list[float]:
            images = [image for number in numbers for image in batches[number]] * laps
            start = time.perf_counter()
            model.predict_batch(images, **options)
            return [(time.perf_counter() - start) / len(numbers) / laps] * len(numbers)

        return run

    def bare(part: Part, number: int) -> None:
        for counts in breakdowns[number].rounds:
            model.backend.run_bare(part, counts)

    return {
        "arrays": one_by_one(lambda number: model.predict_batch(arrays[number], prepared=True)),
        "ceiling": one_by_one(partial(bare, "encoder")),
        "heads": one_by_one(partial(bare, "head")),
        "stream": stream(arrays, laps, prepared=True, columns=True),
        "jpeg": stream(files, 1, aligned=True),
    }
