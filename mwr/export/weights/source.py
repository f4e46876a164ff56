"""What is exported: the regressors and their references, from a run or from the authors' files."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from msgspec import structs

from mwr.bundle.installed import locate
from mwr.bundle.manifest import is_bundle
from mwr.bundle.reader import Bundle
from mwr.bundle.subject import FACES, PICTURES, Subject
from mwr.data.lists.outliers import check_strays
from mwr.data.lists.samples import ListOptions, Sample, label_name, on_grid, read_list, read_written
from mwr.data.lists.subsets import stratified_sample
from mwr.errors import CheckpointError, InputError, MWRError
from mwr.export.aligned_lists import Aligner
from mwr.export.options import ExportOptions
from mwr.files import PathLike, checksum, digest
from mwr.method.task import Task
from mwr.method.windows import Span
from mwr.networks.authors import authors_task, read_checkpoints
from mwr.networks.backbones import MODULE
from mwr.networks.modules import ModelConfig, Regressors
from mwr.train.run_folder import (
    FEATURES,
    TRAIN_LIST,
    VALIDATION_LIST,
    WEIGHTS,
    Run,
    load_model,
    read_run,
)

log = logging.getLogger(__name__)
Prepare = Callable[[list[Sample]], list[Sample]]


@dataclass(frozen=True)
class Source:
    config: ModelConfig
    model: Regressors
    task: Task
    references: list[list[Sample]]
    """For each regressor."""
    windows: list[list[Span]]
    """For each regressor, the window of each of its estimates."""
    validation: list[Sample]
    """Images that the model was not trained on. There may be none."""
    provenance: dict[str, Any]
    prepare: Prepare
    """Aligns the faces of another list, for a model of faces."""
    about: Subject
    like_references: bool
    """Whether the validation images come from the references' own list."""
    stored: Path | None
    """The folder of a frozen run's features."""
    terms: str | None

    def global_only(self) -> "Source":
        model = Regressors(self.model.encoders[:1], self.model.heads[:1]).eval()
        return replace(self, model=model, references=self.references[:1], windows=self.windows[:1])


def read_source(
    path: Path, module: Any, asked: ExportOptions, options: ListOptions, seed: int, crops: Path
) -> Source:
    """`crops` is a folder for aligned faces, which must last as long as the source."""
    if not path.exists():
        raise CheckpointError(f"{path} does not exist: give a run's folder or a checkpoint")
    local, groups, references = asked.local, asked.groups, asked.references
    validation: list[Sample] = []
    own: Prepare | None = None
    stored, terms = None, asked.terms
    provenance: dict[str, Any] = {}
    if path.is_dir():
        if local or groups:
            raise InputError("a run has its own local regressors: leave out --local and --groups")
        run = read_run(path)
        config, task = run.config, run.task
        options = replace(options, classes=task.classes)
        samples = read_list(references, options) if references else read_written(path / TRAIN_LIST)
        model, validation = load_model(path, run, module), _validation(path)
        if run.frozen and config.architecture.backbone != MODULE:
            stored = path / FEATURES
        own = None if references else list
        aligner = Aligner(crops, config.preprocessing.with_bits(asked.bits), asked.detector)
        aligner.always = run.settings.faces
        about = asked.over(
            _subject_of(run, samples, aligner), run.settings.label, run.settings.unit
        )
        settings, terms = asdict(run.settings), terms or _terms_of(run.settings.init)
        names = {key: settings[key] and Path(settings[key]).name for key in ("init", "weights")}
        provenance = {"settings": settings | names, "data": run.data}
        files = [path / WEIGHTS]
    else:
        if module is not None:
            raise InputError("the authors' checkpoints have their own encoders: leave out encoder")
        config, model = read_checkpoints(path, Path(local) if local else None)
        if not references:
            raise InputError("a checkpoint holds no references: give their list with --references")
        samples = read_list(references, options)
        check_strays(samples)
        aligner = Aligner(crops, config.preprocessing.with_bits(asked.bits), asked.detector)
        subject = asked.subject
        if subject != PICTURES:
            seen = aligner.survey(samples)
            if (subject := subject or seen.subject) == FACES:
                aligner.preprocessing = seen.with_own_template(aligner.preprocessing)
            seen.say(subject, seen.aligned(aligner.preprocessing))
        about = asked.over(subject, label_name(samples[0], options))
        task = authors_task((sample.rank for sample in samples), groups, config.heads - 1)
        files = [Path(each) for each in (path, local) if each]
    config = structs.replace(config, preprocessing=aligner.preprocessing)
    prepare: Prepare = aligner if about.subject == FACES or aligner.always else list
    if asked.local_references and not task.groups:
        raise InputError("--local-references needs local regressors, and there are none")
    usable = partial(_usable, task, asked.max_references, seed)
    samples = others = usable(own or prepare, samples)
    if asked.local_references:
        others = usable(prepare, read_list(asked.local_references, options))
    chosen, ranks = [samples], [{sample.rank for sample in each} for each in (samples, others)]
    for index in range(1, config.heads):
        low, high = task.reach(index, ranks[1])
        chosen.append([sample for sample in others if low <= sample.rank <= high])
    if model.means:  # Such heads know the windows that they were fitted on.
        ranks = [set(model.means.ranks.tolist())] * 2
    windows = [task.windows(index, ranks[bool(index)]) for index in range(config.heads)]
    if references and validation:
        known = {digest(sample.path) for sample in (*samples, *others)}
        validation = [sample for sample in validation if digest(sample.path) not in known]
    provenance |= {
        "checkpoints": {file.name: checksum(file) for file in files},
        "references": Path(references or TRAIN_LIST).name,
        "local_references": Path(asked.local_references or references or TRAIN_LIST).name,
        "task": task,
        "architecture": config.architecture,
    }
    # A file's name can name a patient.
    shown = cache(lambda sample: replace(sample, name=sample.origin[not asked.reference_names]))
    chosen = [list(map(shown, each)) for each in chosen]
    return Source(
        config,
        model,
        task,
        chosen,
        windows,
        validation,
        provenance,
        prepare,
        about,
        not references,
        stored,
        terms,
    )


def _terms_of(init: PathLike | None) -> str | None:
    """A model that began as another is bound by that one's terms."""
    with suppress(MWRError):
        if init and is_bundle(path := locate(init)):
            return Bundle(path).manifest.terms
        if init:
            return _terms_of(read_run(path).settings.init)
    return None


def _subject_of(run: Run, samples: list[Sample], aligner: Aligner) -> str:
    """An older run does not say. If it learnt from photos as they were, it ranks whole pictures."""
    if run.settings.subject or run.settings.faces:
        return run.settings.subject or FACES
    seen = aligner.survey(samples)
    subject = seen.subject if seen.aligned(aligner.preprocessing) else PICTURES
    seen.say(subject, aligned=True)
    return subject


def _validation(run: Path) -> list[Sample]:
    try:
        return read_list(run / VALIDATION_LIST)
    except InputError:
        log.warning(
            "The run's validation images are gone, so nothing is calibrated or judged on them"
        )
        return []


def _usable(
    task: Task, most: int | None, seed: int, prepare: Prepare, samples: list[Sample]
) -> list[Sample]:
    """A sample is drawn only after the photos with no face have gone, so that it loses no rank."""
    samples = on_grid(samples, task.units)
    if _span(samples) != task.ranks:
        found, wanted = (tuple(map(task.units.rank, each)) for each in (_span(samples), task.ranks))
        raise InputError(
            f"the references have ranks {found[0]} to {found[1]}, and the model "
            f"{wanted[0]} to {wanted[1]}: both ends need a reference, and none lies beyond"
        )
    samples = prepare(samples)
    if _span(samples) != task.ranks:
        log.warning(
            "No face was found at an end of the range, so the bundle's ranks run from %s to %s",
            *map(task.units.rank, _span(samples)),
        )
    return stratified_sample(samples, most, seed)


def _span(samples: list[Sample]) -> Span:
    return min(sample.rank for sample in samples), max(sample.rank for sample in samples)
