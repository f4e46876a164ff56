"""Moving Window Regression in production. `Predictor` ranks images with an exported bundle."""

from mwr.errors import (
    BackendError,
    BundleError,
    CheckpointError,
    ImageError,
    InputError,
    MissingExtraError,
    MWRError,
)
from mwr.runtime.prediction import Prediction, PredictionColumns
from mwr.runtime.predictor import Predictor
from mwr.version import __version__

__all__ = [
    "BackendError",
    "BundleError",
    "CheckpointError",
    "ImageError",
    "InputError",
    "MWRError",
    "MissingExtraError",
    "Prediction",
    "PredictionColumns",
    "Predictor",
    "__version__",
]
