"""Plan a run from its list and settings, create its folder, and start the loop."""

import hashlib
import logging
import math
import statistics
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from msgspec import structs

from mwr.data.labels import ListOptions, Sample, read_list, write_list
from mwr.data.preprocessing import Preprocessing
from mwr.errors import InputError
from mwr.files import PathLike, atomic_folder
from mwr.method.task import make_task
from mwr.train.data import check_images, split
from mwr.train.distributed import join_processes
from mwr.train.loop import Loop
from mwr.train.networks import Architecture, ModelConfig, Regressors, backbone_defaults
from mwr.train.run import (
    DESCRIPTION,
    FACES,
    TRAIN_LIST,
    VALIDATION_LIST,
    Run,
    load_weights,
    read_run,
)
from mwr.train.settings import Settings

log = logging.getLogger(__name__)


def run_training(
    labels: PathLike,
    folder: Path,
    settings: Settings,
    options: ListOptions,
    validation_list: PathLike | None,
    detector: PathLike | None,
    device: str,
) -> list[dict[str, Any]]:
    resuming = (folder / DESCRIPTION).exists()
    if not resuming and folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} holds something other than a run: choose another --out")
    with join_processes(device) as processes:
        samples = read_list(labels, options)
        if validation_list:
            fit, held = samples, read_list(validation_list, replace(options, where=()))
        else:
            fit, held = split(samples, settings.validation)
        run = _plan(settings, fit, held, options.classes, Path(labels).name)
        if resuming:
            _check_same(read_run(folder), run, folder)
        model = _first_weights(run)
        processes.wait()
        if processes.leads and not resuming:
            _create(run, folder, fit, held, detector)
        processes.wait()
        if settings.faces:
            fit, held = (read_list(folder / name) for name in (TRAIN_LIST, VALIDATION_LIST))
        if processes.leads:
            chosen = run.settings
            log.info("Task: %s", run.task)
            log.info(
                "Training %s at %d pixels on %s: %d images, %d for validation, %d epochs, batch %d",
                *(chosen.backbone, chosen.size, processes.device, len(fit), len(held)),
                *(chosen.epochs, chosen.batch),
            )
        return Loop(run, folder, model, fit, held, processes).fit()


def _plan(
    settings: Settings, fit: list[Sample], held: list[Sample], classes: tuple[str, ...], name: str
) -> Run:
    ranks = [sample.rank for sample in fit]
    task = make_task(ranks, settings.scheme, settings.tau, settings.alpha, settings.groups, classes)
    if settings.init:
        first = read_run(Path(settings.init))
        start = first.config
        size = settings.size or start.preprocessing.size
        shape = {n: getattr(start.architecture, n) for n in ("backbone", "features", "hidden")}
        settings = replace(settings, size=size, crop=settings.crop or first.settings.crop, **shape)
    defaults = backbone_defaults(settings.backbone)
    side = statistics.median(check_images(fit + held))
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
        tuple(defaults["mean"]),
        tuple(defaults["std"]),
    )
    architecture = Architecture(settings.backbone, settings.features, settings.hidden)
    config = ModelConfig(
        architecture, preprocessing, len(task.spans), settings.encoders == "shared"
    )
    rows = repr([[(sample.name, sample.rank) for sample in side] for side in (fit, held)])
    data = {"list": name, "images": len(fit), "digest": hashlib.sha256(rows.encode()).hexdigest()}
    return Run(settings, task, config, data)


def _check_same(found: Run, wanted: Run, folder: Path) -> None:
    old, new = asdict(found.settings), asdict(wanted.settings)
    changes = [
        f"{key.replace('rate', 'lr')} {old[key]}, not {new[key]}"
        for key in old
        if old[key] != new[key]
    ]
    if found.data["digest"] != wanted.data["digest"]:
        changes.append("other images")
    if changes:
        raise InputError(
            f"{folder} holds another run ({'; '.join(changes)}): repeat its command to resume it, "
            f"or choose another --out, with --init {folder} to start from it"
        )


def _first_weights(run: Run) -> Regressors:
    settings = run.settings
    torch.manual_seed(settings.seed)
    model = run.config.build("random" if settings.init else settings.weights, settings.dropout)
    if settings.init:
        folder = Path(settings.init)
        # Built at the new size, so that a backbone tied to another size is reported.
        config = structs.replace(read_run(folder).config, preprocessing=run.config.preprocessing)
        start = load_weights(folder, config.build())
        for ours, theirs in ((model.encoders, start.encoders), (model.heads, start.heads)):
            for index, part in enumerate(ours):
                part.load_state_dict(theirs[index if len(theirs) == len(ours) else 0].state_dict())
    return model


def _create(
    run: Run, folder: Path, fit: Sequence[Sample], held: Sequence[Sample], detector: PathLike | None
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
                raise InputError(
                    f"no face was found at rank {min(lost)}, an end of the range: "
                    "remove its rows, or add other images of it"
                )
        else:
            fit, held = ([replace(s, path=s.path.absolute()) for s in side] for side in (fit, held))
        write_list(scratch / TRAIN_LIST, fit)
        write_list(scratch / VALIDATION_LIST, held)
        run.save(scratch)
