"""Five grades of knee X-rays: a frozen encoder with our heads, and with logistic regression.

python -m benchmarks.knees DATA WORK

DATA holds knees/. The run and its bundle go into WORK, so a killed benchmark goes on.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy

import mwr
from benchmarks.frozen import Labelled, features, trained
from mwr.data.lists.samples import read_list
from mwr.method.arrays import Array

GRADES, PENALTIES = 5, (3.0, 1.0, 0.3, 0.1, 0.03, 0.01)


def logistic_regression(train: Labelled, validation: Labelled, test: Labelled) -> Array:
    """Multinomial, with the ridge penalty that gives the validation images the least log loss."""
    layer, tried = torch.nn.Linear(train[0].shape[1], GRADES), {}
    torch.nn.init.zeros_(layer.weight)
    for penalty in PENALTIES:
        optimizer = torch.optim.LBFGS(
            layer.parameters(), max_iter=150, line_search_fn="strong_wolfe"
        )

        def loss(penalty: float = penalty) -> torch.Tensor:
            layer.zero_grad()
            total = (
                cross_entropy(layer(train[0]), train[1]) + penalty / 2 * layer.weight.square().sum()
            )
            total.backward()
            return total

        optimizer.step(loss)
        with torch.no_grad():
            tried[float(cross_entropy(layer(validation[0]), validation[1]))] = layer(test[0])
    return np.asarray(tried[min(tried)].softmax(1))


def scores(ranks: Array, probabilities: Array, truth: Array) -> dict[str, Any]:
    right = probabilities.argmax(axis=1) == truth
    surer = np.argsort(-probabilities.max(axis=1))[: len(truth) // 2]
    return {
        "mae": np.abs(ranks - truth).mean(),
        "right": 100 * right.mean(),
        "surer_half_right": 100 * right[surer].mean(),
        "ranks": np.bincount(ranks, minlength=GRADES).tolist(),
        "most_likely": np.bincount(probabilities.argmax(axis=1), minlength=GRADES).tolist(),
    }


def measure(data: Path, work: Path) -> dict[str, Any]:
    run, bundle = trained(data / "train.csv", work, backbone="dinov2", split_by="patient")
    samples = read_list(data / "valid.csv")
    truth = np.array([each.rank for each in samples])
    with mwr.Predictor(bundle, "cpu") as model:
        ours = model.predict_batch([each.path for each in samples], probabilities=True)
    ranks, probabilities = (
        np.array([getattr(each, key) for each in ours]) for key in ("rank", "probabilities")
    )
    theirs = logistic_regression(*features(run, data / "valid.csv"))
    return {
        "truth": np.bincount(truth).tolist(),
        "ours": scores(ranks, probabilities, truth),
        "logistic": scores((theirs.cumsum(axis=1) < 0.5).sum(axis=1), theirs, truth),
        "setup": str(model.setup),
    }


if __name__ == "__main__":
    mwr.show_progress()
    print(json.dumps(measure(Path(sys.argv[1]).absolute() / "knees", Path(sys.argv[2])), indent=1))
