from .accuracy.evaluation import evaluate as evaluate
from .checking import check as check
from .speed.benchmark import bench as bench
