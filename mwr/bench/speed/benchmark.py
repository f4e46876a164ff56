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

from mwr.batch.sources import image_paths
from mwr.bench.speed.measuring import LEAST_IMAGES, Baseline, Row, measure
from mwr.bench.speed.processes import process_costs
from mwr.bench.speed.timing import UNSTEADY, check_seconds
from mwr.bench.speed.workload import MOST_IMAGES, make_workload
from mwr.data.images.loading import Pixels
from mwr.data.video.live import is_live
from mwr.data.video.reading import is_stream
from mwr.errors import BackendError, InputError, require
from mwr.files import PathLike
from mwr.runtime.agreement import compare
from mwr.runtime.backends.options import RuntimeOptions
from mwr.runtime.predictor import Predictor
from mwr.version import __version__

log = logging.getLogger(__name__)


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
    latency: float | None = None,
    plot: PathLike | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Measure speed and memory, on the images of `inputs` or on made-up ones.

    A model of faces, or any with `faces`, is also timed the whole way from those inputs. With
    `latency`, in milliseconds, `best` names the fastest batch size and precision within it.
    Returns what `mwr bench --format json` prints. Other keywords are `PredictorOptions`.
    """
    batches = [batch] if isinstance(batch, int) else batch
    _check(batches, seconds, baselines, plot)
    if latency is not None and not latency > 0:
        raise InputError(f"--latency is in milliseconds, and above 0, not {latency}")
    with ExitStack() as stack:
        models, loads = _open(
            stack, bundle, max(batches, default=RuntimeOptions.max_batch), options
        )
        first = models[0]
        usual = (1, 2, 4, 8, 16) if latency else (1, 8)
        batches = batches or (*usual, *[first.max_batch] * (first.setup.device != "cpu"))
        folder = Path(stack.enter_context(TemporaryDirectory()))
        paths = image_paths(inputs, MOST_IMAGES)
        faces = first.finds_faces(faces, aligned=not paths and not faces)
        videos = [path for path in paths if is_stream(path)]
        photos = [path for path in paths if path not in videos]
        if any(map(is_live, videos)) or (videos and not faces):
            raise InputError("a video is timed from a file, and with --faces")
        work = make_workload(photos, first.manifest.preprocessing, folder)
        rivals: dict[str, Baseline] = {}
        notes: dict[str, Row] = {}
        if baselines:
            from mwr.bench.baselines.pytorch import make_baselines

            rivals, notes = make_baselines(first, compile, stack)
        result: dict[str, Any] = {
            "mwr-deploy": __version__,
            "python": platform.python_version(),
            "bundle": first.bundle.path.name,
            "references": len(first.backend.arrays["ranks"]),
            "images": len(work.files),
            "made_up_images": not photos,
            "results": [],
            "baselines": [],
        }
        for size in batches:
            ours, theirs = measure(models, rivals, work, size, seconds)
            result["results"] += [row | load for row, load in zip(ours, loads, strict=True)]
            result["baselines"] += [notes[name] | row for name, row in theirs.items()]
        if latency is not None:
            result["best"] = _best(result["results"], models, latency)
        result["faces"] = []
        if faces and paths:
            from mwr.bench.speed.faces import time_photos, time_video

            first.ranker.max_batch = first.backend.max_batch
            result["faces"] += [time_photos(first, photos, seconds)] if photos else []
            result["faces"] += [time_video(first, file, seconds) for file in videos]
        budget = math.ceil(result["results"][0]["fps"] * seconds)
        result["agreement"] = _agreement(models, rivals, work.arrays[: max(LEAST_IMAGES, budget)])
        result["processes"] = []
        if start_up:
            some = min(100, max(1, budget // 10))
            chosen = {"faces": faces, "backend": first.setup.backend, "device": first.setup.device}
            chosen["aligned"] = not faces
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
    check_seconds(seconds)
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
        if models[0].options.precision == "auto" and precision != setup.precision:
            try:
                add(precision=precision, backend=setup.backend, device=setup.device)
            except BackendError as error:
                log.warning("Leaving out %s: %s", precision, error)
    return models, loads


def _best(rows: list[Row], models: list[Predictor], latency: float) -> Row:
    """Among the precisions that auto may take, unless one was asked for."""
    sound = [m.setup.precision for m in models if m.backend.variant.auto or m is models[0]]
    within = [row for row in rows if row["precision"] in sound and row["p99_ms"] <= latency]
    best = max(within, key=lambda row: row["fps"], default={})
    return {"latency_ms": latency} | {
        k: best.get(k) for k in ("batch", "precision", "fps", "p99_ms")
    }


def _agreement(models: list[Predictor], rivals: dict[str, Baseline], images: Pixels) -> list[Row]:
    """Each precision and baseline beside FP32, or beside the most exact that was run."""
    ranks = {}
    for model in models:
        columns = model.predict_batch(images, prepared=True, columns=True).as_dict()
        ranks[model.setup.precision] = columns.get("walk_rank", columns["rank"])
    units = models[0].manifest.units
    exact = next(name for name in models[0].manifest.precisions if name in ranks)
    for name, rival in rivals.items():
        ranks[name] = units.rank(np.concatenate([rival(image[None]) for image in images]))
    about = models[0].manifest, models[0].backend.variant, 1
    found = {n: compare(*about, {"rank": own}, {"rank": ranks[exact]}) for n, own in ranks.items()}
    return [
        {"name": name, "against": exact, "images": len(images)}
        | {"same_ranks": own.same_percent, "mean_shift": own.mean_shift}
        for name, own in found.items()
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
