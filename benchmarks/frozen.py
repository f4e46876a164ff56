"""What the benchmarks of frozen encoders share: a run, its bundle, and the backbone's features."""

from pathlib import Path
from typing import Any

import torch

import mwr
from mwr.data.lists.samples import read_list
from mwr.networks.feature_store import FeatureStore
from mwr.train.run_folder import FEATURES, TRAIN_LIST, VALIDATION_LIST, load_model, read_run

Labelled = tuple[torch.Tensor, torch.Tensor]


def trained(labels: Path, work: Path, **settings: Any) -> tuple[Path, Path]:
    """The run and its bundle. What `work` has already is used."""
    run, bundle = work / "run", work / "model.mwr"
    mwr.train.train(labels, run, frozen=True, **settings)
    if not bundle.exists():
        mwr.export.export(run, bundle, precision="fp32")
    return run, bundle


def features(run: Path, test: Path) -> list[Labelled]:
    """Standardised, and with their ranks: of the run's two lists, and of the test list."""
    about = read_run(run)
    store = FeatureStore(
        load_model(run, about).encoders[0],
        about.config.preprocessing,
        run / FEATURES,
        training=True,
    )
    lists = [read_list(each) for each in (run / TRAIN_LIST, run / VALIDATION_LIST, test)]
    outputs = [store.outputs(each, "encoding") for each in lists]
    spread, mean = torch.std_mean(outputs[0], 0)
    ranks = (torch.tensor([sample.rank for sample in each]) for each in lists)
    return [((own - mean) / spread, truth) for own, truth in zip(outputs, ranks, strict=True)]
