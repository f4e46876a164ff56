"""`train`: from a label list to a run. PyTorch is imported when it is called."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mwr.bundle.installed import locate
from mwr.bundle.manifest import is_bundle
from mwr.data.lists.samples import ListOptions
from mwr.errors import InputError, require
from mwr.files import PathLike
from mwr.networks.options import TorchModule
from mwr.train.settings import RECIPES, Settings, TrainOptions

# A bundle has learnt already, and the usual rate would make it forget.
_FINE_TUNING_LR = 2e-4


def train(
    labels: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    encoder: TorchModule | PathLike | None = None,
    **keywords: Any,
) -> list[dict[str, Any]]:
    """Train on one label list or several into the folder `out`, or resume the same run there.

    `encoder` takes the backbone's place: a module, of which a copy is trained, or an ONNX file.
    The other keywords are the `Settings`, the `TrainOptions` and the `ListOptions`.
    Returns a row of metrics for each epoch, as in the run's `metrics.jsonl`.
    """
    listing, options = ListOptions.take(keywords), TrainOptions.take(keywords)
    given = {name: value for name, value in keywords.items() if value is not None}
    if given.get("init") and is_bundle(locate(given["init"])) and options.recipe == "default":
        given = {"lr": _FINE_TUNING_LR} | given
    if given.get("frozen") and encoder is None:
        given = {"backbone": "clip"} | given
    if encoder is not None and given.keys() & {"backbone", "weights"}:
        raise InputError("--encoder takes the backbone's place: leave out --backbone and --weights")
    if options.validation_list and given.get("split_by"):
        raise InputError("with --validation-list nothing is split: leave out --split-by")
    settings = Settings(**RECIPES[options.recipe] | given)
    lists = [labels] if isinstance(labels, str | os.PathLike) else list(labels)
    if not lists:
        raise InputError("give at least one label list")
    if settings.list_weights is not None and len(settings.list_weights) != len(lists):
        raise InputError(
            f"--list-weights has {len(settings.list_weights)} numbers for {len(lists)} lists"
        )
    own = Path(encoder) if isinstance(encoder, str | os.PathLike) else encoder
    if not isinstance(own, (require("torch", "train").nn.Module, Path, type(None))):
        raise InputError(f"the encoder is an nn.Module or an ONNX file, not {type(own).__name__}")
    from mwr.train.planning import run_training

    with options.limited():
        return run_training(lists, Path(out), settings, listing, options, own)
