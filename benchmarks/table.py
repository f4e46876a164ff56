"""Rewrite the README's table of speeds from the JSON that `mwr bench` wrote beside this file."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

FOLDER = Path(__file__).parent
README = FOLDER.parent / "README.md"

MODELS = {"starter": "Starter MobileNetV3", "six": "Six VGG16", "shared": "One shared VGG16"}
ROWS = (
    ("cpu", "starter", "fp16", 1),
    ("cpu", "six", "fp32", 1),
    ("cpu", "six", "int8", 1),
    ("cuda", "six", "fp16", 1),
    ("cuda", "six", "fp16", 64),
    ("cuda", "shared", "fp16", 64),
    ("cuda", "shared", "int8", 64),
)
HEADER = (
    *("Model", "Batch", "Hardware and backend", "fps", "From JPEG"),
    *("Over plain PyTorch", "Over tuned", "Of ceiling"),
)


def _measured(device: str, model: str, precision: str, batch: int) -> Iterator[list[str]]:
    """A row's figures, from each machine that has them."""
    for path in sorted(FOLDER.glob(f"{device}-{model}-*.json")):
        result = json.loads(path.read_text())
        for row in result["results"]:
            if (row["precision"], row["batch"]) == (precision, batch):
                versions = row["versions"] | result["baselines"][0]["versions"]
                yield [
                    f"{row['hardware']}; {', '.join(map(' '.join, versions.items()))}",
                    *(f"{row[key]:,.{int(row[key] < 100)}f}" for key in ("fps", "jpeg_fps")),
                    *(f"{row['ratios'][key]:.2f}x" for key in ("plain", "tuned")),
                    f"{row['ratios']['ceiling']:.0%}",
                ]


def table() -> str:
    rows = []
    for device, model, kind, batch in ROWS:
        empty = [f"{'GPU' if device == 'cuda' else 'CPU'}: not measured", *[""] * 5]
        for figures in list(_measured(device, model, kind, batch)) or [empty]:
            rows.append([f"{MODELS[model]}, {kind.upper()}", str(batch), *figures])
    return "".join(f"| {' | '.join(row)} |\n" for row in (HEADER, ["---"] * len(HEADER), *rows))


if __name__ == "__main__":
    text = README.read_text(encoding="utf-8")
    text = re.sub(r"(?m)^\| Model \| Batch .*\n(\|.*\n)*", lambda _: table(), text)
    README.write_text(text, encoding="utf-8")
