"""Our run on the paper's split of UTKFace, beside a plain regression head on the same features.

python -m benchmarks.paper DATA WORK

DATA holds utkface/. The run and its bundle go into WORK, so a killed benchmark goes on.
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from torch import nn

import mwr
from benchmarks.frozen import Labelled, features, trained
from mwr.data.lists.samples import read_list
from mwr.train.schedule import lr_factor

EPOCHS, BATCH = 15, 64


def plain_head(train: Labelled, test: Labelled) -> float:
    """The layers and the dropout of our own fit, trained on the absolute error."""
    torch.manual_seed(0)
    inputs, (spread, mean) = train[0], torch.std_mean(train[1].float())
    layers = [nn.Linear(inputs.shape[1], 128), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 128)]
    head = nn.Sequential(nn.Dropout(0.5), *layers, nn.ReLU(), nn.Linear(128, 1), nn.Flatten(0))
    optimizer = torch.optim.AdamW(head[2:].parameters(), weight_decay=0.05, fused=True)
    optimizer.add_param_group({"params": layers[0].parameters(), "weight_decay": 1.0})
    steps = [rows for _ in range(EPOCHS) for rows in torch.randperm(len(inputs)).split(BATCH)]
    for step, rows in enumerate(steps):
        for group in optimizer.param_groups:
            group["lr"] = 1e-3 * lr_factor("cosine", (step + 0.5) / len(steps))
        optimizer.zero_grad()
        (head(inputs[rows]) - (train[1][rows] - mean) / spread).abs().mean().backward()
        optimizer.step()
    with torch.no_grad():
        return float(((head.eval()(test[0]) * spread + mean).round() - test[1]).abs().mean())


def measure(data: Path, work: Path) -> dict[str, Any]:
    run, bundle = trained(data / "UTK_train_coral.csv", work, size=160, hidden=128, validation=0.05)
    copies = set((data / "test-images-also-in-train.txt").read_text().split())
    rows = (
        f"{each.path},{each.rank},{each.path.name in copies}\n"
        for each in read_list(data / "UTK_test_coral.csv")
    )
    (work / "test.csv").write_text("filename,age,copy\n" + "".join(rows))
    found = mwr.bench.evaluate(bundle, work / "test.csv", aligned=True, device="cpu", by="copy")
    train, _, test = features(run, work / "test.csv")
    return {
        "stages": {name: each["mae"] for name, each in found["stages"].items()},
        "mae_interval": found["mae_interval"],
        "without_copies": found["by"]["copy"]["False"]["mae"],
        "plain_head": plain_head(train, test),
        **{key: found[key] for key in ("count", "coverage", "setup")},
    }


if __name__ == "__main__":
    mwr.show_progress()
    print(
        json.dumps(measure(Path(sys.argv[1]).absolute() / "utkface", Path(sys.argv[2])), indent=1)
    )
