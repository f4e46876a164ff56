"""Speed, accuracy, and whether the backends agree. Only the baselines import PyTorch."""

from mwr.bench.benchmark import bench
from mwr.bench.checking import check
from mwr.bench.evaluation import evaluate

__all__ = ["bench", "check", "evaluate"]
