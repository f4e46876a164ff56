"""Plan a run from its list and settings, create its folder, and start the loop."""

import hashlib
import logging
import math
import statistics
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from msgspec import structs
from torch import nn

from mwr.data.labels import ListOptions, Sample, on_grid, read_list, read_lists, write_list
from mwr.data.preprocessing import Preprocessing
from mwr.data.splitting import split
from mwr.errors import InputError
from mwr.files import PathLike, atomic_folder
from mwr.method.task import make_task
from mwr.method.units import Units, choose_units
from mwr.train.data import check_images
from mwr.train.distributed import join_processes
from mwr.train.encoder_graph import EncoderTracer, check_graph
from mwr.train.graph_encoder import GraphEncoder
from mwr.train.loop import Loop
from mwr.train.networks import ModelConfig, Regressors
from mwr.train.run import (
    DESCRIPTION,
    FACES,
    TRAIN_LIST,
    VALIDATION_LIST,
    Run,
    graph_file,
    read_run,
)
from mwr.train.settings import Settings
from mwr.train.start import Start, find_start

log = logging.getLogger(__name__)


def run_training(
    lists: Sequence[PathLike],
    folder: Path,
    settings: Settings,
    options: ListOptions,
    validation_list: PathLike | None,
    detector: PathLike | None,
    device: str,
    encoder: nn.Module | Path | None,
) -> list[dict[str, Any]]:
    saved = read_run(folder) if (folder / DESCRIPTION).exists() else None
    if not saved and folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} holds something other than a run: choose another --out")
    with join_processes(device) as processes:
        samples = read_lists(lists, options)
        units = choose_units([sample.label for sample in samples])
        fit = on_grid(samples, units)
        if validation_list:
            held = on_grid(read_list(validation_list, replace(options, where=())), units)
        else:
            top_up = not saved or saved.format_version > 1
            fit, held = split(fit, settings.validation, settings.split_by, top_up)
        start = find_start(settings, encoder)
        names = ", ".join(Path(each).name for each in lists)
        run = _plan(start, fit, held, options.classes, units, names)
        if saved:
            run = _continued(saved, run, folder, settings.epochs)
        model = start.model(run.config, fit)
        tracer = _tracer(model, run) if start.module is not None and processes.leads else None
        processes.wait()
        if processes.leads and saved:
            run.save(folder)
        elif processes.leads:
            _create(run, folder, model, fit, held, detector)
        processes.wait()
        if settings.faces:
            fit, held = (_aligned(folder / name, units) for name in (TRAIN_LIST, VALIDATION_LIST))
        if start.graph is not None and not start.earlier:
            model.encoders[0].standardise(fit, run.config.preprocessing)
        if processes.leads:
            chosen = run.settings
            log.info("Task: %s", run.task)
            log.info(
                "Training %s at %d pixels on %s: %d images, %d for validation, %d epochs, batch %d",
                *(chosen.backbone, chosen.size, processes.device, len(fit), len(held)),
                *(chosen.epochs, chosen.batch),
            )
        return Loop(run, folder, model, fit, held, processes, tracer, bool(start.earlier)).fit()


def _aligned(path: Path, units: Units) -> list[Sample]:
    samples = on_grid(read_list(path), units)
    return [replace(each, source=int(each.fields.get("list", 0))) for each in samples]


def _plan(
    start: Start,
    fit: list[Sample],
    held: list[Sample],
    classes: tuple[str, ...],
    units: Units,
    name: str,
) -> Run:
    settings, defaults, ranks = start.settings, start.defaults, [sample.rank for sample in fit]
    windows = settings.scheme, settings.tau, settings.alpha, settings.groups
    task = make_task(ranks, *windows, classes, units)
    bits = settings.bits or defaults.get("bits")
    side = statistics.median(check_images(fit + held, bits))
    size = settings.size or defaults["input_size"][-1]
    if not settings.size and not defaults.get("fixed_input_size"):
        size = min(size, max(64, int(side) // 16 * 16))
    batch = settings.batch or min(64, max(16, len(fit) // 16))
    epochs = settings.epochs or min(60, max(15, math.ceil(300 * batch / len(fit))))
    settings = replace(settings, size=size, batch=batch, epochs=epochs)
    preprocessing = Preprocessing(
        size,
        max(size, round(size / (settings.crop or defaults["crop_pct"]))),
        defaults.get("crop_mode") != "squash",
        defaults["interpolation"],
        tuple(settings.mean or defaults["mean"]),  # type: ignore[arg-type]
        tuple(settings.std or defaults["std"]),  # type: ignore[arg-type]
        bits=bits,
    )
    shared = settings.encoders == "shared"
    config = ModelConfig(start.architecture, preprocessing, len(task.spans), shared)
    rows = repr([[(sample.name, sample.label) for sample in side] for side in (fit, held)])
    data = {"list": name, "images": len(fit), "digest": hashlib.sha256(rows.encode()).hexdigest()}
    return Run(
        settings, task, config, data | ({"encoder": start.identity} if start.identity else {})
    )


def _continued(saved: Run, wanted: Run, folder: Path, epochs: int | None) -> Run:
    """The saved run, with more epochs if they are asked for. Any other change is refused."""
    old, new = asdict(saved.settings), asdict(wanted.settings)
    if not epochs or epochs > old["epochs"]:
        old["epochs"] = new["epochs"] = epochs or old["epochs"]
    changes = [
        f"{key.replace('rate', 'lr')} {old[key]}, not {new[key]}"
        for key in old
        if old[key] != new[key]
    ]
    for key, what in (("digest", "other images"), ("encoder", "another encoder")):
        if saved.data.get(key) != wanted.data.get(key):
            changes.append(what)
    if changes:
        raise InputError(
            f"{folder} holds another run ({'; '.join(changes)}): repeat its command to resume it, "
            f"or choose another --out, with --init {folder} to start from it"
        )
    return structs.replace(saved, settings=replace(saved.settings, epochs=old["epochs"]))


def _tracer(model: Regressors, run: Run) -> EncoderTracer:
    """A module that cannot be exported is refused now, and not after it has trained."""
    encoder, size = model.encoders[0], run.config.preprocessing.size
    tracer = EncoderTracer(encoder, size)
    check_graph(tracer.graph(encoder), encoder, size)
    return tracer


def _create(
    run: Run,
    folder: Path,
    model: Regressors,
    fit: Sequence[Sample],
    held: Sequence[Sample],
    detector: PathLike | None,
) -> None:
    with atomic_folder(folder) as scratch:
        if run.settings.faces:
            from mwr.faces.detection import FaceFinder
            from mwr.train.aligned import align_samples

            finder, preprocessing = FaceFinder(detector), run.config.preprocessing
            fit, held = (
                [
                    replace(sample, path=sample.path.relative_to(scratch))
                    for sample in align_samples(side, finder, preprocessing, scratch / FACES / name)
                ]
                for name, side in (("train", fit), ("validation", held))
            )
            if lost := set(run.task.ranks) - {sample.rank for sample in fit}:
                rank = run.task.units.rank(min(lost))
                raise InputError(
                    f"no face was found at rank {rank}, an end of the range: "
                    "remove its rows, or add other images of it"
                )
        else:
            fit, held = ([replace(s, path=s.path.absolute()) for s in side] for side in (fit, held))
        write_list(scratch / TRAIN_LIST, fit)
        write_list(scratch / VALIDATION_LIST, held)
        if isinstance(encoder := model.encoders[0], GraphEncoder):
            graph_file(scratch, 0).write_bytes(encoder.graph.SerializeToString())
        run.save(scratch)
