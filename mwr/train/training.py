"""`train`: from a label list to a run. PyTorch is imported when it is called."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from mwr.bundle.installed import locate
from mwr.bundle.manifest import is_bundle
from mwr.data.labels import ListOptions, list_options
from mwr.errors import InputError, require
from mwr.files import PathLike
from mwr.train.settings import SettingChanges, Settings, TorchModule

# A bundle has learnt already, and the usual rate would make it forget.
_FINE_TUNING_LR = 2e-4


def train(
    labels: PathLike | Sequence[PathLike],
    out: PathLike,
    settings: Settings | None = None,
    *,
    recipe: str = "default",
    encoder: TorchModule | PathLike | None = None,
    images: PathLike | None = None,
    file_column: str | None = None,
    rank_column: str | None = None,
    where: str | Sequence[str] = (),
    classes: str | Sequence[str] = (),
    options: ListOptions | None = None,
    validation_list: PathLike | None = None,
    detector: PathLike | None = None,
    device: str = "auto",
    **changes: Unpack[SettingChanges],
) -> list[dict[str, Any]]:
    """Train on one label list or several into the folder `out`, or resume the same run there.

    The run starts from `settings`, or else from the recipe, and the other keywords change those.
    `encoder` takes the backbone's place: a module, of which a copy is trained, or an ONNX file.
    Returns a row of metrics for each epoch, as in the run's `metrics.jsonl`.
    """
    if settings and recipe != "default":
        raise InputError("give settings or a recipe, and not both")
    given: dict[str, Any] = {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in changes.items()
        if value is not None
    }
    from_bundle = given.get("init") and is_bundle(locate(given["init"]))
    if from_bundle and not settings and recipe == "default":
        given = {"rate": _FINE_TUNING_LR} | given
    if encoder is not None and given.keys() & {"backbone", "weights"}:
        raise InputError("--encoder takes the backbone's place: leave out --backbone and --weights")
    if validation_list and given.get("split_by"):
        raise InputError("with --validation-list nothing is split: leave out --split-by")
    settings = replace(settings or Settings.from_recipe(recipe), **given)
    lists = [labels] if isinstance(labels, str | os.PathLike) else list(labels)
    if not lists:
        raise InputError("give at least one label list")
    if settings.list_weights is not None and len(settings.list_weights) != len(lists):
        raise InputError(
            f"--list-weights has {len(settings.list_weights)} numbers for {len(lists)} lists"
        )
    options = list_options(options, images, file_column, rank_column, where, classes)
    own = Path(encoder) if isinstance(encoder, str | os.PathLike) else encoder
    if not isinstance(own, (require("torch", "train").nn.Module, Path, type(None))):
        raise InputError(f"the encoder is an nn.Module or an ONNX file, not {type(own).__name__}")
    from mwr.train.trainer import run_training

    return run_training(lists, Path(out), settings, options, validation_list, detector, device, own)
