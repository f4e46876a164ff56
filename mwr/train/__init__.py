"""The PyTorch side: regressors, checkpoints, reference selection and training."""

from mwr.errors import require

require("torch", "train")

from mwr.train.settings import Settings  # noqa: E402
from mwr.train.trainer import train  # noqa: E402

__all__ = ["Settings", "train"]
