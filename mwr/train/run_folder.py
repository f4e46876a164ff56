"""A run: the folder that training writes and that export reads."""

import json
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from torch import nn

from mwr.errors import CheckpointError, InputError, first_line, require
from mwr.files import atomic_file, write_json
from mwr.method.task import Task, regressor_name
from mwr.networks.modules import MODULE, ONNX, ModelConfig, Regressors
from mwr.networks.onnx_encoder import OnnxEncoder, read_graph
from mwr.train.settings import Settings

RUN_FORMAT = 3
DESCRIPTION, WEIGHTS, STATE, METRICS = "run.json", "model.safetensors", "state.pt", "metrics.jsonl"
TRAIN_LIST, VALIDATION_LIST, FACES = "train.csv", "validation.csv", "faces"
CURVE = "learning-curve.png"
ENCODER = "stage"
"""The key under which a row of metrics names the encoder in training."""
_STORED_NAMES = {"lr": "rate", "head_lr": "head_rate"}


class Run(Struct, frozen=True, forbid_unknown_fields=True):
    settings: Settings
    task: Task
    config: ModelConfig = msgspec.field(name="blueprint")
    data: dict[str, Any]
    """The list's name, its size, and digests of its rows: as they were split, and as a set."""
    format_version: int = RUN_FORMAT

    def save(self, folder: Path) -> None:
        stored = msgspec.to_builtins(self, enc_hook=lambda number: number.item())
        write_json(folder / DESCRIPTION, _renamed(stored, _STORED_NAMES))

    @property
    def tops_up_validation(self) -> bool:
        """Format 1 split its list without `top_up`, and must be resumed on the same images."""
        return self.format_version > 1


def _renamed(run: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    return run | {"settings": {names.get(key, key): v for key, v in dict(run["settings"]).items()}}


def read_run(folder: Path) -> Run:
    if not (folder / DESCRIPTION).is_file():
        raise CheckpointError(f"{folder} is not a training run: it has no {DESCRIPTION}")
    try:
        data = json.loads((folder / DESCRIPTION).read_bytes())
        if data["format_version"] > RUN_FORMAT:
            raise CheckpointError(f"{folder} was written by a newer mwr-deploy: upgrade to read it")
        return msgspec.convert(_renamed(data, {v: k for k, v in _STORED_NAMES.items()}), Run)
    except (msgspec.ValidationError, ValueError, TypeError, KeyError) as error:
        raise CheckpointError(f"{folder / DESCRIPTION} is damaged: {first_line(error)}") from error


def save_weights(folder: Path, model: Regressors) -> None:
    state = {name: tensor.cpu().contiguous().clone() for name, tensor in model.state_dict().items()}
    with atomic_file(folder / WEIGHTS) as scratch:
        scratch.write_bytes(require("safetensors.torch", "train").save(state))


def graph_file(folder: Path, encoder: int) -> Path:
    """Where a run keeps an encoder of the user's own, as ONNX."""
    return folder / f"encoder-{regressor_name(encoder)}.onnx"


def load_model(folder: Path, run: Run, module: nn.Module | None = None) -> Regressors:
    """A run's best model. Without the module that it trained, that module's graph stands in."""
    config, shape = run.config, run.config.architecture
    if module is not None and shape.backbone != MODULE:
        raise InputError(f"{folder} was trained with {shape.backbone}: leave out the encoder")
    if module is not None or shape.backbone not in (MODULE, ONNX):
        return load_weights(folder, config.build(module=module))
    state, own_neck = _read_weights(folder), shape.features * (shape.backbone == ONNX)
    graphs = (read_graph(graph_file(folder, index)) for index in range(config.encoders))
    model = config.around([OnnxEncoder(graph, own_neck) for graph in graphs])
    if shape.backbone == MODULE:
        state = model.state_dict() | {k: v for k, v in state.items() if k.startswith("heads.")}
    return _fill(model, state, folder)


def load_weights(folder: Path, model: Regressors) -> Regressors:
    return _fill(model, _read_weights(folder), folder)


def _fill(model: Regressors, state: dict[str, Any], folder: Path) -> Regressors:
    try:
        model.load_state_dict(state)
    except RuntimeError as error:
        cause = str(error).splitlines()[-1].strip()[:200]
        raise CheckpointError(f"{folder / WEIGHTS} does not fit the model: {cause}") from error
    return model


def _read_weights(folder: Path) -> dict[str, Any]:
    if not (folder / WEIGHTS).is_file():
        raise CheckpointError(f"{folder} has no {WEIGHTS}: let it train for an epoch first")
    load = require("safetensors.torch", "train").load_file
    try:
        return dict(load(folder / WEIGHTS))
    except Exception as error:
        raise CheckpointError(f"{folder / WEIGHTS} is damaged: {first_line(error)}") from error
