"""What is exported: the regressors and their references, from a run or from the authors' files."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from mwr.data.labels import ListOptions, Sample, read_list
from mwr.errors import CheckpointError, InputError
from mwr.files import PathLike, checksum
from mwr.method.task import Task
from mwr.method.windows import Span
from mwr.train.authors import authors_task, read_checkpoints
from mwr.train.data import stratified_sample
from mwr.train.networks import ModelConfig, Regressors
from mwr.train.run import TRAIN_LIST, WEIGHTS, load_weights, read_run


@dataclass(frozen=True)
class Source:
    config: ModelConfig
    model: Regressors
    task: Task
    references: list[list[Sample]]
    """For each regressor."""
    windows: list[list[Span]]
    """For each regressor, the window of each of its estimates."""
    provenance: dict[str, Any]
    aligned_run: Path | None = None
    """The run's folder, if it was trained on aligned faces. Other lists then need aligning too."""


def read_source(
    path: Path,
    local: PathLike | None,
    references: PathLike | None,
    local_references: PathLike | None,
    options: ListOptions,
    groups: str | None,
    most: int | None,
    seed: int,
) -> Source:
    if not path.exists():
        raise CheckpointError(f"{path} does not exist: give a run's folder or a checkpoint")
    faces = False
    provenance: dict[str, Any]
    if path.is_dir():
        if local or groups:
            raise InputError("a run has its own local regressors: leave out --local and --groups")
        run = read_run(path)
        options, faces = replace(options, classes=run.task.classes), run.settings.faces
        samples = read_list(references, options) if references else read_list(path / TRAIN_LIST)
        config, task = run.config, run.task
        model = load_weights(path, config.build())
        settings = asdict(run.settings)
        names = {key: settings[key] and Path(settings[key]).name for key in ("init", "weights")}
        provenance = {"settings": settings | names, "data": run.data}
        files = [path / WEIGHTS]
    else:
        config, model = read_checkpoints(path, Path(local) if local else None)
        if not references:
            raise InputError("a checkpoint holds no references: give their list with --references")
        samples = read_list(references, options)
        task = authors_task((sample.rank for sample in samples), groups, config.heads - 1)
        provenance, files = {}, [Path(each) for each in (path, local) if each]
    if local_references and not task.groups:
        raise InputError("--local-references needs local regressors, and there are none")
    others = read_list(local_references, options) if local_references else samples
    for each in (samples, others):
        _check_span(each, task)
    samples, others = stratified_sample(samples, most, seed), stratified_sample(others, most, seed)
    chosen, windows = [samples], [task.windows(0, (sample.rank for sample in samples))]
    ranks = {sample.rank for sample in others}
    for index in range(1, config.heads):
        low, high = task.reach(index, ranks)
        chosen.append([sample for sample in others if low <= sample.rank <= high])
        windows.append(task.windows(index, ranks))
    provenance |= {
        "checkpoints": {file.name: checksum(file) for file in files},
        "references": Path(references or TRAIN_LIST).name,
        "local_references": Path(local_references or references or TRAIN_LIST).name,
        "task": task,
        "architecture": config.architecture,
    }
    return Source(config, model, task, chosen, windows, provenance, path if faces else None)


def _check_span(samples: list[Sample], task: Task) -> None:
    ranks = [sample.rank for sample in samples]
    if (min(ranks), max(ranks)) != task.ranks:
        raise InputError(
            f"the references have ranks {min(ranks)} to {max(ranks)}, and the model "
            f"{task.ranks[0]} to {task.ranks[1]}: both ends need a reference, and none lies beyond"
        )
