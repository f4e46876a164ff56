"""`bench`: speed and memory in each precision, beside PyTorch and the bare encoders."""

import logging
import math
import platform
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from mwr.bench.processes import process_costs
from mwr.bench.stages import Breakdown, break_down
from mwr.bench.timing import ROUNDS, UNSTEADY, Contender, one_by_one, race
from mwr.bench.workload import Workload, make_workload
from mwr.errors import BackendError, InputError, require
from mwr.files import PathLike
from mwr.images import Pixels
from mwr.runtime.backends.interface import Part
from mwr.runtime.options import RuntimeOptions
from mwr.runtime.predictor import Predictor
from mwr.version import __version__

log = logging.getLogger(__name__)

_STAGES = ("decode", "resize", "upload", "encoder", "head", "walk")
# A slow model still gets this many images, since the passes that one needs vary.
_LEAST_IMAGES = 4
# Enough that the first and the last batch of a stream, which overlap with nothing, count little.
_STREAM_BATCHES = 64

Row = dict[str, Any]
Baseline = Callable[[Pixels], list[int]]


def bench(
    bundle: PathLike,
    inputs: Sequence[PathLike] = (),
    *,
    batches: Sequence[int] = (),
    seconds: float = 2.0,
    baselines: bool = False,
    compile: bool = True,
    start_up: bool = True,
    faces: bool = False,
    plot: PathLike | None = None,
    **options: Any,
) -> dict[str, Any]:
    """docs/speed.md has the method. `options` are those of `Predictor`."""
    _check(batches, seconds, baselines, plot)
    with ExitStack() as stack:
        models, loads = _open(stack, bundle, max(batches, default=64), options)
        first = models[0]
        batches = batches or ((1, 8) if first.setup.device == "cpu" else (1, 8, 64))
        folder = Path(stack.enter_context(TemporaryDirectory()))
        work = make_workload(inputs, first.manifest.preprocessing, folder)
        rivals: dict[str, Baseline] = {}
        about: dict[str, Row] = {}
        if baselines:
            from mwr.bench.baselines import make_baselines

            rivals, about = make_baselines(first, options.get("threads"), compile)
        result: dict[str, Any] = {
            "mwr-deploy": __version__,
            "python": platform.python_version(),
            "bundle": first.bundle.path.name,
            "references": len(first.backend.ranks),
            "images": len(work.files),
            "made_up_images": not inputs,
            "results": [],
            "baselines": [],
        }
        fast_decode = options.get("fast_decode", False)
        for batch in batches:
            ours, theirs = _measure(models, rivals, work, batch, seconds, fast_decode)
            result["results"] += [row | load for row, load in zip(ours, loads, strict=True)]
            result["baselines"] += [about[name] | row for name, row in theirs.items()]
        budget = math.ceil(result["results"][0]["fps"] * seconds)
        result["agreement"] = _agreement(models, rivals, work.arrays[: max(_LEAST_IMAGES, budget)])
        result["processes"] = []
        if start_up:
            some = min(100, max(1, budget // 10))
            chosen = {"faces": faces, "backend": first.setup.backend, "device": first.setup.device}
            counts = sorted({1, some, 10 * some})
            path = str(first.bundle.path)
            result["processes"] = process_costs(path, work.files, counts, options | chosen)
    result["warnings"] = _warnings(result)
    for warning in result["warnings"]:
        log.warning("%s", warning)
    if plot:
        from mwr.bench.plots import speeds

        speeds(result).savefig(Path(plot), dpi=110)
    return result


def _check(batches: Sequence[int], seconds: float, baselines: bool, plot: PathLike | None) -> None:
    for batch in batches:
        RuntimeOptions(max_batch=batch)
    if not 0 < seconds <= 3600:
        raise InputError(f"the seconds are above 0 and at most 3600, not {seconds}")
    if baselines:
        require("torch", "train")
    if plot:
        require("matplotlib", "plots")
        path = Path(plot)
        if path.exists() or not path.parent.is_dir() or path.suffix not in (".png", ".svg", ".pdf"):
            raise InputError(
                f"--plot is a new .png, .svg or .pdf in a folder that exists, not {path}"
            )


def _open(
    stack: ExitStack, bundle: PathLike, batch: int, options: dict[str, Any]
) -> tuple[list[Predictor], list[Row]]:
    """The Predictor that was asked for. With "auto", also its backend in the other precisions."""
    models, loads = [], []

    def add(**changes: str) -> None:
        start = time.perf_counter()
        model = stack.enter_context(Predictor(bundle, **{**options, **changes, "max_batch": batch}))
        if model.max_batch < batch:
            raise BackendError(f"batches of {batch} do not load: use --batch {model.max_batch}")
        used = model.backend.device_memory()
        models.append(model)
        loads.append(
            {"load_seconds": time.perf_counter() - start, "device_mb": used and used / 1e6}
        )

    add()
    setup = models[0].setup
    for precision in models[0].manifest.precisions:
        if options.get("precision", "auto") == "auto" and precision != setup.precision:
            try:
                add(precision=precision, backend=setup.backend, device=setup.device)
            except BackendError as error:
                log.warning("Leaving out %s: %s", precision, error)
    return models, loads


def _measure(
    models: list[Predictor],
    rivals: dict[str, Baseline],
    work: Workload,
    batch: int,
    seconds: float,
    fast_decode: bool,
) -> tuple[list[Row], dict[str, Row]]:
    arrays = [work.arrays[work.rows(n, batch)] for n in range(math.ceil(len(work.files) / batch))]
    (once,) = one_by_one(lambda n: models[0].predict_batch(arrays[n], prepared=True))([0])
    calls = min(len(arrays), math.ceil(max(_LEAST_IMAGES / batch, seconds / ROUNDS / once)))
    files = [[work.files[row] for row in work.rows(n, batch)] for n in range(calls)]
    breakdowns = [[break_down(model, some, fast_decode) for some in files] for model in models]
    laps = max(1, min(_STREAM_BATCHES, int(seconds / ROUNDS / once)) // calls)
    contenders: dict[tuple[str, int], Contender] = {}
    for index, model in enumerate(models):
        model.max_batch = batch
        for name, each in _contenders(model, arrays, files, breakdowns[index], laps).items():
            contenders[name, index] = each
    for name, rival in rivals.items():
        contenders[name, 0] = one_by_one(lambda n, rival=rival: rival(arrays[n]))  # type: ignore[misc]
    timings = race(contenders, calls, seconds)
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
        stages = {name: sum(each.seconds[name] for each in own) / images for name in own[0].seconds}
        stages |= {
            "encoder": 1 / row["ceiling_fps"],
            "head": 1 / timings["heads", index].fps(batch),
        }
        row["stages_ms"] = {name: 1000 * stages[name] for name in _STAGES}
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
        "jpeg": stream(files, 1),
    }


def _agreement(models: list[Predictor], rivals: dict[str, Baseline], images: Pixels) -> list[Row]:
    """Each precision and baseline beside FP32, or beside the most exact that was run."""
    ranks = {
        model.setup.precision: [each.rank for each in model.predict_batch(images, prepared=True)]
        for model in models
    }
    exact = next(name for name in models[0].manifest.precisions if name in ranks)
    for name, rival in rivals.items():
        ranks[name] = [rank for image in images for rank in rival(image[None])]
    shifts = {name: np.abs(np.subtract(own, ranks[exact])) for name, own in ranks.items()}
    return [
        {"name": name, "against": exact, "images": len(images)}
        | {"same_ranks": 100 * float(np.mean(own == 0)), "mean_shift": float(own.mean())}
        for name, own in shifts.items()
        if name != exact
    ]


def _warnings(result: dict[str, Any]) -> list[str]:
    found = [
        f"Unsteady timing of {row['backend']} {row['precision']} at batch {row['batch']}: rounds "
        f"differ by {row['spread']:.0%}. Stop other work, or raise --seconds"
        for row in result["results"] + result["baselines"]
        if row["spread"] > UNSTEADY
    ]
    if result["made_up_images"] and any(row["passes"] > 1 for row in result["results"]):
        found.append("Made-up images need other encoder passes than real ones: give some as INPUT")
    return found
