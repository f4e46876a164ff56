"""What a bundle gives for features whose labels are known. Nothing here needs PyTorch."""

from dataclasses import dataclass

import numpy as np

from mwr.method.arrays import Array
from mwr.method.regressors import GLOBAL
from mwr.runtime.predictor import Predictor
from mwr.runtime.results.prediction import Prediction


@dataclass(frozen=True)
class Results:
    predictions: list[Prediction]
    tables: Array
    features: Array
    """The global encoder's."""
    values: Array
    """As the method counts them."""
    walk_values: Array
    """The same before any correction."""


def results_of(model: Predictor, features: Array) -> Results:
    """`features` is as `Predictor.embed` gives it."""
    found, place = model.predict_features(features), model.manifest.units.place
    own, most = np.ascontiguousarray(features[:, : model.manifest.features]), model.max_batch
    parts = (own[at : at + most] for at in range(0, len(own), most))
    tables = np.concatenate(
        [model.backend.run_heads(GLOBAL, part)[GLOBAL].copy() for part in parts]
    )
    walked = [each.value if each.walk_value is None else each.walk_value for each in found]
    return Results(
        found, tables, own, place(np.array([each.value for each in found])), place(np.array(walked))
    )
