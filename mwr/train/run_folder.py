"""A run: the folder that training writes and that export reads."""

import json
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from torch import Tensor, nn

from mwr.errors import CheckpointError, InputError, first_line, require
from mwr.files import atomic_file, write_json
from mwr.method.task import Task, regressor_name
from mwr.networks.backbones import MODULE, ONNX
from mwr.networks.modules import Encoder, ModelConfig, RankMeans, Regressors
from mwr.networks.onnx_encoder import OnnxEncoder, read_graph
from mwr.networks.tracing import EncoderTracer
from mwr.train.settings import Settings

RUN_FORMAT = 3
DESCRIPTION, WEIGHTS, STATE, METRICS = "run.json", "model.safetensors", "state.pt", "metrics.jsonl"
TRAIN_LIST, VALIDATION_LIST, FACES = "train.csv", "validation.csv", "faces"
CURVE, FEATURES = "learning-curve.png", "features"
ENCODER = "stage"
"""The key under which a row of metrics names the encoder in training."""
_STORED_NAMES = {"lr": "rate", "head_lr": "head_rate"}
# In the weights' file: the ranks' means, and the heads that go with them where it also has others.
_MEANS, _REFIT = "means.", "refit."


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
    def frozen(self) -> bool:
        return self.settings.frozen or self.config.architecture.backbone == ONNX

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
    _write_weights(folder, model.state_dict() | _means(model))


def add_refit(folder: Path, model: Regressors) -> None:
    """The next `save_weights` drops them, so they never outlast the encoder that they fit."""
    heads = model.heads.state_dict(prefix=f"{_REFIT}heads.")
    _write_weights(folder, _read_weights(folder) | heads | _means(model))


def _means(model: Regressors) -> dict[str, Tensor]:
    parts = (model.means.ranks, *model.means.features) if model.means else ()
    return {f"{_MEANS}{number}": each for number, each in enumerate(parts)}


def _write_weights(folder: Path, state: dict[str, Tensor]) -> None:
    state = {name: tensor.cpu().contiguous().clone() for name, tensor in state.items()}
    with atomic_file(folder / WEIGHTS) as scratch:
        scratch.write_bytes(require("safetensors.torch", "train").save(state))


def save_graph(folder: Path, index: int, encoder: Encoder, tracer: EncoderTracer) -> None:
    graph = tracer.checked_graph(encoder)
    with atomic_file(graph_file(folder, index)) as scratch:
        scratch.write_bytes(graph.SerializeToString())


def graph_file(folder: Path, encoder: int) -> Path:
    """Where a run keeps an encoder of the user's own, as ONNX."""
    return folder / f"encoder-{regressor_name(encoder)}.onnx"


def load_model(
    folder: Path, run: Run, module: nn.Module | None = None, refitted: bool = True
) -> Regressors:
    """A run's best model. Without the module that it trained, that module's graph stands in."""
    config, shape = run.config, run.config.architecture
    if module is not None and shape.backbone != MODULE:
        raise InputError(f"{folder} was trained with {shape.backbone}: leave out the encoder")
    if module is not None or shape.backbone not in (MODULE, ONNX):
        return load_weights(folder, config.build(module=module), refitted)
    state, own_neck = _read_weights(folder), shape.features * (shape.backbone == ONNX)
    graphs = (read_graph(graph_file(folder, index)) for index in range(config.encoders))
    model = config.around([OnnxEncoder(graph, own_neck) for graph in graphs])
    if shape.backbone == MODULE:
        state = model.state_dict() | {
            k: v for k, v in state.items() if not k.startswith("encoders.")
        }
    return _fill(model, state, folder, refitted)


def load_weights(folder: Path, model: Regressors, refitted: bool = False) -> Regressors:
    return _fill(model, _read_weights(folder), folder, refitted)


def _fill(model: Regressors, state: dict[str, Any], folder: Path, refitted: bool) -> Regressors:
    means = [state.pop(f"{_MEANS}{n}") for n in range(sum(k.startswith(_MEANS) for k in state))]
    heads = {k.removeprefix(_REFIT): state.pop(k) for k in list(state) if k.startswith(_REFIT)}
    model.means = RankMeans(means[0], means[1:]) if means and refitted else None
    try:
        model.load_state_dict(state | heads if refitted else state)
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
