"""`bench`: speed and memory in each precision, beside PyTorch and the bare encoders."""

import logging
import math
import platform
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from mwr.bench.processes import process_costs
from mwr.bench.timing import ROUNDS, UNSTEADY, Contender, one_by_one, race
from mwr.bench.workload import Workload, make_workload
from mwr.errors import BackendError, InputError, require
from mwr.files import PathLike
from mwr.images import Pixels
from mwr.runtime.backend import Meter
from mwr.runtime.choice import Request
from mwr.runtime.predictor import Predictor
from mwr.version import __version__

log = logging.getLogger(__name__)

_STAGES = ("decode", "resize", "upload", "encoder", "head", "walk")
# A slow model still gets this many images, since the passes that one needs vary.
_LEAST_IMAGES = 4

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
            "references": len(first._ranks),
            "images": len(work.files),
            "made_up_images": not inputs,
            "results": [],
            "baselines": [],
        }
        for batch in batches:
            ours, theirs = _measure(models, rivals, work, batch, seconds)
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
        Request(max_batch=batch)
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
        model.warm_up()
        used = model._backend.device_memory()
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
    models: list[Predictor], rivals: dict[str, Baseline], work: Workload, batch: int, seconds: float
) -> tuple[list[Row], dict[str, Row]]:
    arrays = [work.arrays[work.rows(n, batch)] for n in range(math.ceil(len(work.files) / batch))]
    (once,) = one_by_one(lambda n: models[0].predict_batch(arrays[n], prepared=True))([0])
    calls = min(len(arrays), math.ceil(max(_LEAST_IMAGES / batch, seconds / ROUNDS / once)))
    files = [[work.files[row] for row in work.rows(n, batch)] for n in range(calls)]
    meters = [[_metered(model, some) for some in files] for model in models]
    contenders: dict[tuple[str, int], Contender] = {}
    for index, model in enumerate(models):
        model.max_batch = batch
        for name, each in _contenders(model, arrays, files, meters[index]).items():
            contenders[name, index] = each
    for name, rival in rivals.items():
        contenders[name, 0] = one_by_one(lambda n, rival=rival: rival(arrays[n]))  # type: ignore[misc]
    timings = race(contenders, calls, seconds)
    theirs = {
        name: {"batch": batch, **timings[name, 0].summary(batch), "spread": timings[name, 0].spread}
        for name in rivals
    }
    ours, images = [], calls * batch
    for index, (model, own) in enumerate(zip(models, meters, strict=True)):
        timing = timings["arrays", index]
        row: Row = asdict(model.setup) | {"batch": batch, "images": images, **timing.summary(batch)}
        row |= {f"{name}_fps": timings[name, index].fps(batch) for name in ("jpeg", "ceiling")}
        others = {name: each["fps"] for name, each in theirs.items()} | {
            "ceiling": row["ceiling_fps"]
        }
        row["ratios"] = {name: row["fps"] / fps for name, fps in others.items()}
        row["passes"] = sum(sum(each.values()) for m in own for each in m.passes) / images
        row["stages_ms"] = {s: 1000 * sum(m.seconds[s] for m in own) / images for s in _STAGES}
        ours.append(row | {"spread": timing.spread})
    return ours, theirs


def _metered(model: Predictor, files: list[str]) -> Meter:
    model._meter = meter = Meter()
    model.max_batch = len(files)
    try:
        model.predict_batch(files)
    finally:
        model._meter = None
    return meter


def _contenders(
    model: Predictor, arrays: list[Pixels], files: list[list[str]], meters: list[Meter]
) -> dict[str, Contender]:
    def stream(numbers: Sequence[int]) -> list[float]:
        start = time.perf_counter()
        model.predict_batch(file for number in numbers for file in files[number])
        return [(time.perf_counter() - start) / len(numbers)] * len(numbers)

    def bare(number: int) -> None:
        for counts in meters[number].passes:
            model._backend.encode_only(counts)

    return {
        "arrays": one_by_one(lambda number: model.predict_batch(arrays[number], prepared=True)),
        "ceiling": one_by_one(bare),
        "jpeg": stream,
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
