"""The figures of the models' card: errors by age, and steadiness.

python -m benchmarks.models DATA

DATA holds appa-real/, utkface/ and fgnet/.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

import mwr
from benchmarks.faces import AGES
from mwr.data.labels import Sample, read_list

LISTS = {
    "appa-real": "appa-real/valid.csv",
    "utkface": "utkface/all-ages-test.csv",
    "fgnet": "fgnet/labels.csv",
}
BANDS = ((0, 12), (13, 17), (18, 29), (30, 44), (45, 59), (60, 116))
MIRRORED = 1500


def scores(samples: list[Sample], found: list[mwr.Prediction]) -> dict[str, Any]:
    truth, ranks = np.array([s.label for s in samples]), np.array([p.rank for p in found])
    low, high = np.array([p.interval for p in found]).T
    guesses = {"model": ranks}
    if "apparent" in samples[0].fields:
        guesses["crowd"] = np.array([float(s.column("apparent")) for s in samples])
    parts = {"all": np.full(len(truth), True)}
    parts |= {f"{a} to {b}": (a <= truth) & (truth <= b) for a, b in BANDS}
    for column in sorted(samples[0].fields.keys() & {"sex", "ethnicity"}, reverse=True):
        values = np.array([s.column(column) for s in samples])
        parts |= {str(value): values == value for value in np.unique(values)}
    rows = {
        name: {
            "count": int(own.sum()),
            "covered": 100 * ((low <= truth) & (truth <= high))[own].mean(),
            **{f"{k}_mae": np.abs(each - truth)[own].mean() for k, each in guesses.items()},
            **{f"{k}_bias": (each - truth)[own].mean() for k, each in guesses.items()},
        }
        for name, own in parts.items()
        if own.any()
    }
    return {
        "parts": rows,
        "interval_width": (high - low).mean(),
        "unsettled": 100 * np.mean([not p.converged for p in found]),
        "teens_as_adults": 100 * np.mean(ranks[parts["13 to 17"]] >= 18),
    }


def card(model: mwr.Predictor, samples: list[Sample], faces: bool) -> dict[str, Any]:
    def rank(images: list[Image.Image]) -> list[mwr.Prediction]:
        return [model.predict_faces(i)[0] for i in images] if faces else model.predict_batch(images)

    images, step = (
        [mwr.load_image(sample.path) for sample in samples],
        max(1, len(samples) // MIRRORED),
    )
    found, mirrored = rank(images), rank([ImageOps.mirror(each) for each in images[::step]])
    moves = np.abs([a.rank - b.rank for a, b in zip(found[::step], mirrored, strict=True)])
    return scores(samples, found) | {
        "mirror_five": 100 * np.mean(moves >= 5),
        "mirror": moves.mean(),
    }


def measure(data: Path) -> dict[str, Any]:
    models = {"ages": mwr.Predictor(AGES, "cpu")}
    lists = {name: read_list(data / path) for name, path in LISTS.items()}
    result = {
        name: {key: card(model, samples, key == "fgnet") for key, samples in lists.items()}
        for name, model in models.items()
    }
    return result | {"setup": str(models["ages"].setup)}


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1])), indent=1))
