"""Speed and accuracy. Only the baselines import PyTorch."""

from mwr.bench.benchmark import bench
from mwr.bench.evaluation import evaluate

__all__ = ["bench", "evaluate"]
