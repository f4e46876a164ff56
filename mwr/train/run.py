"""A run: the folder that training writes and that export reads."""

import json
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from mwr.errors import CheckpointError, first_line, require
from mwr.files import atomic_file, write_json
from mwr.method.task import Task
from mwr.train.networks import ModelConfig, Regressors
from mwr.train.settings import Settings

RUN_FORMAT = 1
DESCRIPTION, WEIGHTS, STATE, METRICS = "run.json", "model.safetensors", "state.pt", "metrics.jsonl"
TRAIN_LIST, VALIDATION_LIST, FACES = "train.csv", "validation.csv", "faces"
ENCODER = "stage"
"""The key under which a row of metrics names the encoder in training."""


class Run(Struct, frozen=True, forbid_unknown_fields=True):
    settings: Settings
    task: Task
    config: ModelConfig = msgspec.field(name="blueprint")
    data: dict[str, Any]
    """The list's name, its size, and a digest of its rows."""
    format_version: int = RUN_FORMAT

    def save(self, folder: Path) -> None:
        write_json(folder / DESCRIPTION, self)


def read_run(folder: Path) -> Run:
    if not (folder / DESCRIPTION).is_file():
        raise CheckpointError(f"{folder} is not a training run: it has no {DESCRIPTION}")
    try:
        data = json.loads((folder / DESCRIPTION).read_bytes())
        if data["format_version"] > RUN_FORMAT:
            raise CheckpointError(f"{folder} was written by a newer mwr-deploy: upgrade to read it")
        return msgspec.convert(data, Run)
    except (msgspec.ValidationError, ValueError, TypeError, KeyError) as error:
        raise CheckpointError(f"{folder / DESCRIPTION} is damaged: {first_line(error)}") from error


def save_weights(folder: Path, model: Regressors) -> None:
    state = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
    with atomic_file(folder / WEIGHTS) as scratch:
        scratch.write_bytes(require("safetensors.torch", "train").save(state))


def load_weights(folder: Path, model: Regressors) -> Regressors:
    if not (folder / WEIGHTS).is_file():
        raise CheckpointError(f"{folder} has no {WEIGHTS}: let it train for an epoch first")
    load = require("safetensors.torch", "train").load_file
    try:
        model.load_state_dict(load(folder / WEIGHTS))
    except Exception as error:
        raise CheckpointError(f"{folder / WEIGHTS} is damaged: {first_line(error)}") from error
    return model
