"""Plan a run from its list and settings, create its folder, and start the loop."""

import hashlib
import logging
import math
import statistics
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from msgspec import structs
from torch import nn

from mwr.data.images.preprocessing import FACE_TEMPLATE, Preprocessing
from mwr.data.lists.outliers import check_strays
from mwr.data.lists.samples import (
    ListOptions,
    Sample,
    check_images,
    label_name,
    on_grid,
    read_list,
    read_lists,
    read_written,
    write_list,
)
from mwr.data.lists.splitting import split
from mwr.errors import InputError
from mwr.faces.detection import FaceFinder
from mwr.faces.lists import align_samples
from mwr.faces.options import FaceOptions
from mwr.files import PathLike, atomic_folder, locked
from mwr.method.task import make_task
from mwr.method.units import Units, choose_units
from mwr.networks.backbones import patch_size, suitable_size
from mwr.networks.modules import ModelConfig, Regressors
from mwr.networks.onnx_encoder import OnnxEncoder
from mwr.networks.tracing import EncoderTracer
from mwr.train.distributed import join_processes
from mwr.train.initial_weights import InitialWeights, find_initial_weights
from mwr.train.inputs.sampling import warn_of_rare_ranks
from mwr.train.inputs.subject import as_begun, with_subject
from mwr.train.loop import TrainingLoop
from mwr.train.refitting import Refit
from mwr.train.run_folder import (
    DESCRIPTION,
    FACES,
    TRAIN_LIST,
    VALIDATION_LIST,
    Run,
    graph_file,
    read_run,
)
from mwr.train.settings import Settings, TrainOptions

log = logging.getLogger(__name__)


def run_training(
    lists: Sequence[PathLike],
    folder: Path,
    settings: Settings,
    listing: ListOptions,
    options: TrainOptions,
    encoder: nn.Module | Path | None,
) -> list[dict[str, Any]]:
    with join_processes(options.device) as processes, ExitStack() as stack:
        if processes.leads:
            stack.enter_context(locked(folder))
        saved = read_run(folder) if (folder / DESCRIPTION).exists() else None
        if not saved and folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise InputError(f"{folder} holds something other than a run: choose another --out")
        samples = read_lists(lists, listing)
        if not saved:
            check_strays(samples)
        units = choose_units([sample.label for sample in samples])
        fit = on_grid(samples, units)
        if options.validation_list:
            held = on_grid(read_list(options.validation_list, replace(listing, where=())), units)
            if not saved:
                check_strays([*samples, *held])
        else:
            top_up = not saved or saved.tops_up_validation
            fit, held = split(fit, settings.validation, settings.split_by, top_up)
        if saved and patch_size(saved.settings.backbone):  # Format 2 had another default for these.
            settings = replace(settings, size=settings.size or saved.settings.size)
        start = find_initial_weights(settings, encoder)
        names = ", ".join(Path(each).name for each in lists)
        run = _plan(start, fit, held, listing.classes, units, names)
        if saved:
            run = _continued(saved, run, folder, settings.epochs)
        else:
            about = run.config.preprocessing, label_name(samples[0], listing), options.detector
            run = structs.replace(run, settings=with_subject(run.settings, fit, *about))
        model = start.model(run.config, fit)
        tracer = _tracer(model, run) if start.module is not None and processes.leads else None
        processes.wait()
        if processes.leads and saved:
            run.save(folder)
        elif processes.leads:
            _create(run, folder, model, fit, held, options.detector)
        processes.wait()
        if run.settings.faces:
            lists = folder / TRAIN_LIST, folder / VALIDATION_LIST
            fit, held = (on_grid(read_written(Path(each)), units) for each in lists)
        if processes.leads:
            chosen = run.settings
            log.info("Task: %s", run.task)
            warn_of_rare_ranks(fit, run.task)
            log.info(
                "Training %s at %d pixels on %s: %d images, %d for validation, %d epochs, batch %d",
                *(chosen.backbone, chosen.size, processes.device, len(fit), len(held)),
                *(chosen.epochs, chosen.batch),
            )
        refit = Refit(run, folder, model, fit, held, processes.device)
        if run.frozen:
            return refit.frozen(not start.earlier, tracer) if processes.leads else []
        loop = TrainingLoop(run, folder, model, fit, held, processes, tracer, bool(start.earlier))
        metrics = loop.fit()
        if run.settings.refit and processes.leads:
            refit.after_training()
        return metrics


def _plan(
    start: InitialWeights,
    fit: list[Sample],
    held: list[Sample],
    classes: tuple[str, ...],
    units: Units,
    name: str,
) -> Run:
    settings, defaults, ranks = start.settings, start.defaults, [sample.rank for sample in fit]
    windows = settings.scheme, settings.tau, settings.alpha, settings.groups
    task = make_task(ranks, *windows, classes, units)
    colours: list[Any] = [tuple(getattr(settings, key) or defaults[key]) for key in ("mean", "std")]
    resizing = defaults.get("crop_mode") != "squash", defaults["interpolation"]
    bits = settings.bits or defaults.get("bits")
    template = defaults.get("face_template", FACE_TEMPLATE)
    unsized = Preprocessing(1, 1, *resizing, colours[0], colours[1], template, bits)
    side = statistics.median(check_images(fit + held, unsized))
    size = settings.size or suitable_size(settings.backbone, defaults, side)
    batch = settings.batch or min(64, max(16, len(fit) // 16))
    epochs = settings.epochs or min(60, max(15, math.ceil(300 * batch / len(fit))))
    settings = replace(settings, size=size, batch=batch, epochs=epochs)
    resize = max(size, round(size / (settings.crop or defaults["crop_pct"])))
    preprocessing = structs.replace(unsized, size=size, resize=resize)
    shared = settings.encoders == "shared"
    config = ModelConfig(start.architecture, preprocessing, len(task.spans), shared)
    sides = [[(sample.name, sample.label) for sample in side] for side in (fit, held)]
    data: dict[str, Any] = {"list": name, "images": len(fit)}
    for key, rows in (("digest", sides), ("rows", sorted(sides[0] + sides[1]))):
        data[key] = hashlib.sha256(repr(rows).encode()).hexdigest()
    return Run(
        settings, task, config, data | ({"encoder": start.identity} if start.identity else {})
    )


def _continued(saved: Run, wanted: Run, folder: Path, epochs: int | None) -> Run:
    """The saved run, with more epochs if they are asked for. Any other change is refused."""
    old, new = asdict(saved.settings), asdict(as_begun(wanted.settings, saved.settings))
    if old["refit"] is None:  # An older run ends as it began.
        new["refit"] = None
    if not epochs or epochs > old["epochs"]:
        old["epochs"] = new["epochs"] = epochs or old["epochs"]
    changes = [f"{key} {old[key]}, not {new[key]}" for key in old if old[key] != new[key]]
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
    tracer = EncoderTracer(model.encoders[0], run.config.preprocessing.size)
    tracer.checked_graph(model.encoders[0])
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
            finder, preprocessing = (
                FaceFinder(FaceOptions(detector=detector)),
                run.config.preprocessing,
            )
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
        if isinstance(encoder := model.encoders[0], OnnxEncoder):
            graph_file(scratch, 0).write_bytes(encoder.graph.SerializeToString())
        run.save(scratch)
