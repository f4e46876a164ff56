"""`bench`: speed and memory in each precision, beside PyTorch and the bare encoders."""

import logging
import math
import platform
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from typing_extensions import Unpack

from mwr.bench.speed.measuring import LEAST_IMAGES, Baseline, Row, measure
from mwr.bench.speed.processes import process_costs
from mwr.bench.speed.timing import UNSTEADY
from mwr.bench.speed.workload import make_workload
from mwr.compat import aliases
from mwr.data.images import Pixels
from mwr.errors import BackendError, InputError, require
from mwr.files import PathLike
from mwr.runtime.backends.options import RuntimeOptions
from mwr.runtime.predictor import Predictor, PredictorOptions
from mwr.version import __version__

log = logging.getLogger(__name__)


@aliases(batches="batch")
def bench(
    bundle: PathLike,
    inputs: Sequence[PathLike] = (),
    *,
    batch: int | Sequence[int] = (),
    seconds: float = 2.0,
    baselines: bool = False,
    compile: bool = True,
    start_up: bool = True,
    faces: bool = False,
    plot: PathLike | None = None,
    **predictor: Unpack[PredictorOptions],
) -> dict[str, Any]:
    """Measure speed and memory, on the images of `inputs` or on made-up ones.

    Returns what `mwr bench --format json` prints.
    """
    batches = [batch] if isinstance(batch, int) else batch
    options: dict[str, Any] = dict(predictor)
    _check(batches, seconds, baselines, plot)
    with ExitStack() as stack:
        models, loads = _open(stack, bundle, max(batches, default=64), options)
        first = models[0]
        batches = batches or ((1, 8) if first.setup.device == "cpu" else (1, 8, 64))
        folder = Path(stack.enter_context(TemporaryDirectory()))
        work = make_workload(inputs, first.manifest.preprocessing, folder)
        rivals: dict[str, Baseline] = {}
        notes: dict[str, Row] = {}
        if baselines:
            from mwr.bench.baselines import make_baselines

            rivals, notes = make_baselines(first, options.get("threads"), compile)
        result: dict[str, Any] = {
            "mwr-deploy": __version__,
            "python": platform.python_version(),
            "bundle": first.bundle.path.name,
            "references": len(first.backend.arrays["ranks"]),
            "images": len(work.files),
            "made_up_images": not inputs,
            "results": [],
            "baselines": [],
        }
        fast_decode = options.get("fast_decode", False)
        for size in batches:
            ours, theirs = measure(models, rivals, work, size, seconds, fast_decode)
            result["results"] += [row | load for row, load in zip(ours, loads, strict=True)]
            result["baselines"] += [notes[name] | row for name, row in theirs.items()]
        budget = math.ceil(result["results"][0]["fps"] * seconds)
        result["agreement"] = _agreement(models, rivals, work.arrays[: max(LEAST_IMAGES, budget)])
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
        from mwr.bench.speed.plots import speeds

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


def _agreement(models: list[Predictor], rivals: dict[str, Baseline], images: Pixels) -> list[Row]:
    """Each precision and baseline beside FP32, or beside the most exact that was run."""
    ranks = {}
    for model in models:
        found = model.predict_batch(images, prepared=True, columns=True).as_dict()
        ranks[model.setup.precision] = found.get("walk_rank", found["rank"])
    units = models[0].manifest.units
    exact = next(name for name in models[0].manifest.precisions if name in ranks)
    for name, rival in rivals.items():
        ranks[name] = units.rank(np.concatenate([rival(image[None]) for image in images]))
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
