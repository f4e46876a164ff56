"""The error that 200, 1,000 and 4,000 labelled faces give, on each frozen encoder.

python -m benchmarks.labels DATA WORK > benchmarks/labels.json

DATA holds appa-real/. WORK keeps the runs and their features, so a stopped benchmark goes on.
"""

import json
import random
import sys
from pathlib import Path
from typing import Any
from unittest.mock import patch

import mwr
from mwr.data.lists.samples import read_list, write_list

ENCODERS, COUNTS = ("dinov2", "dinov2-base", "clip"), (200, 1000, 4000)


def error(data: Path, work: Path, encoder: str, count: int) -> float:
    """On the validation list, which chooses one number of the model: its heads' gain."""
    samples = read_list(data / "appa-real" / "train.csv")
    random.Random(0).shuffle(samples)
    write_list(labels := work / f"{count}.csv", samples[:count])
    options: Any = {"backbone": encoder, "validation_list": data / "appa-real" / "valid.csv"}
    # An encoder's runs share their features.
    with patch("mwr.train.refitting.FEATURES", work / encoder):
        epochs = mwr.train.train(
            labels, work / f"{encoder}-{count}", frozen=True, copies=0, **options
        )
    return float(epochs[-1]["mae"])


if __name__ == "__main__":
    data, work = (Path(each).absolute() for each in sys.argv[1:])
    work.mkdir(parents=True, exist_ok=True)
    result = {
        name: {count: error(data, work, name, count) for count in COUNTS} for name in ENCODERS
    }
    print(json.dumps(result, indent=1))
