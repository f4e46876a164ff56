"""The checkpoints of the paper's authors, and the settings of the code that made them."""

import logging
import pickle
import re
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mwr.data.images.preprocessing import Preprocessing
from mwr.errors import CheckpointError, InputError, first_line
from mwr.method.groups import format_groups, parse_groups
from mwr.method.task import Task
from mwr.method.windows import Scale, check_range
from mwr.networks.backbones import AUTHORS_VGG, Architecture
from mwr.networks.modules import ModelConfig, Regressors

log = logging.getLogger(__name__)

State = dict[str, Tensor]

_MEAN = (0.485, 0.456, 0.406)
# Their code divides by the mean, not by the standard deviation, and the weights expect it.
PREPROCESSING = Preprocessing(224, 256, False, "bicubic", _MEAN, _MEAN)
_HEAD_LAYERS = {"convA": "first", "convB": "second", "convC": "last"}


def authors_task(ranks: Iterable[int], groups: str | None, local_regressors: int) -> Task:
    present = sorted(set(ranks))
    check_range(present)
    span = present[0], present[-1]
    if groups and not local_regressors:
        raise InputError("--groups describes the local regressors: give their file with --local")
    if local_regressors and not groups:
        if span != (21, 60):
            raise InputError(
                f"the list has ranks {span[0]} to {span[1]}, and a checkpoint does not hold its "
                "groups: give --groups as ranges like 21-28,24-33 or as morph, clap2015 or cacd"
            )
        groups = "utk"
        log.info(
            "Ranks 21 to 60: using UTK's groups, %s", format_groups(parse_groups(groups, *span))
        )
    spans = parse_groups(groups or "none", *span)
    if len(spans) != local_regressors:
        raise InputError(
            f"--groups has {len(spans)} groups for {local_regressors} local regressors"
        )
    return Task(span, 1, Scale(True), 0.1, 6, spans, (), "authors", "squared", global_steps=11)


def read_checkpoints(path: Path, local: Path | None) -> tuple[ModelConfig, Regressors]:
    first = _regressors(path)
    if list(first) != [None]:
        raise CheckpointError(f"{path} holds local regressors: give it with --local")
    parts = [(path, first[None])]
    if local:
        others = _regressors(local)
        if set(others) != set(range(len(others))):
            raise CheckpointError(f"{local} does not hold local regressors: is it the global file?")
        parts += [(local, others[index]) for index in range(len(others))]
    config = ModelConfig(_architecture(*parts[0]), PREPROCESSING, len(parts), len(parts) == 1)
    model = config.build()
    for (source, state), encoder, head in zip(parts, model.encoders, model.heads, strict=True):
        both = torch.nn.ModuleDict({"encoder": encoder.backbone, "head": head})
        for name, wanted in both.state_dict().items():
            if name.endswith("num_batches_tracked"):
                continue
            if name not in state or state[name].shape != wanted.shape:
                raise CheckpointError(f"{source} is incomplete: {name} is missing or misshapen")
            if not state[name].isfinite().all():
                raise CheckpointError(f"{source} has NaN or infinite values in {name}")
            wanted.copy_(state[name])
    return config, model


def _regressors(path: Path) -> dict[int | None, State]:
    """Each regressor's tensors under our names. The global one has no number."""
    found: dict[int | None, State] = {}
    for key, tensor in _load(path).items():
        name = re.sub(r"\b(module|_orig_mod)\.", "", key)
        part = re.fullmatch(r"(encoder|regressor)\.(?:(\d+)\.)?(features|conv[ABC])\.(.+)", name)
        if part:
            state = found.setdefault(int(part[2]) if part[2] else None, {})
            if part[3] == "features":
                state[f"encoder.{part[4]}"] = tensor
            else:
                flat = tensor.flatten(1) if tensor.ndim > 1 else tensor
                state[f"head.{_HEAD_LAYERS[part[3]]}.{part[4]}"] = flat
    if not found:
        raise CheckpointError(
            f"{path} is not an MWR checkpoint: it has no encoder.features or regressor weights. "
            "Give a file from the authors' code, or the folder of a run of mwr train"
        )
    return found


def _architecture(path: Path, state: State) -> Architecture:
    def widths(block: int) -> tuple[int, ...]:
        names = (f"encoder.stage{block}.unit{unit}.conv.weight" for unit in range(1, 5))
        return tuple(len(state[name]) for name in names if name in state)

    blocks = tuple(widths(block) for block in range(1, 6))
    if not all(blocks) or "head.first.weight" not in state:
        raise CheckpointError(f"{path} is incomplete: it lacks a block of the VGG, or the head")
    return Architecture(AUTHORS_VGG, 0, len(state["head.first.weight"]), blocks)


def _load(path: Path) -> State:
    if not path.is_file():
        raise CheckpointError(f"the checkpoint {path} does not exist")
    try:
        # Mapped, so that the unused classifiers are never read.
        with torch.serialization.safe_globals(_numpy_values()):
            data = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except Exception as error:
        needs = isinstance(error, pickle.UnpicklingError) and re.search(r"GLOBAL (\S+)", str(error))
        if needs:
            raise CheckpointError(
                f"{path} needs {needs[1]} to load, and code in a checkpoint is never run: "
                "save model.state_dict() alone"
            ) from error
        cause = (
            "unknown content" if isinstance(error, pickle.UnpicklingError) else first_line(error)
        )
        raise CheckpointError(
            f"{path} is cut short, or is not a PyTorch checkpoint ({cause[:80]}): copy it again"
        ) from error
    if isinstance(data, dict):
        data = data.get("model_state_dict", data.get("state_dict", data))
    items = data.items() if isinstance(data, dict) else []
    return {str(key): value for key, value in items if isinstance(value, Tensor)}


def _numpy_values() -> list[Any]:
    """What a saved NumPy scalar or array refers to, under NumPy 1's names and NumPy 2's."""
    makers = [np.float64(0).__reduce__()[0], np.zeros(0).__reduce__()[0]]
    named = [
        (maker, f"numpy.{core}.multiarray.{maker.__name__}")  # type: ignore[union-attr]
        for maker in makers
        for core in ("core", "_core")
    ]
    return [*named, np.ndarray, np.dtype, *{type(np.dtype(code)) for code in "?bhilqBHILQefd"}]
