"""The figures of the models' card: errors by age, decisions, poor pictures and animals.

python -m benchmarks.models DATA [MODEL...]

DATA holds appa-real/, utkface/, fgnet/ and animals/. It rewrites those models' part of models.json.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ImageOps

import mwr
from benchmarks.calibration import chances_and_poor_pictures
from benchmarks.tables import FOLDER, result_of
from mwr.bench.accuracy.decisions import Decision
from mwr.data.images.folders import images_under
from mwr.data.lists.samples import Sample, read_list
from mwr.files import write_json
from mwr.method.arrays import Array

LISTS = {
    "appa-real": "appa-real/valid.csv",
    "utkface": "utkface/all-ages-test.csv",
    "fgnet": "fgnet/labels.csv",
}
BANDS = ((0, 12), (13, 17), (18, 29), (30, 44), (45, 59), (60, 116))
THRESHOLDS, MIRRORED = ("18", "25"), 200
SAMPLING = {"ages": (1, 1), "ages-large": (2, 5)}
"""Each model takes one in so many of UTKFace's test list, and of the poor pictures."""


def _parts(samples: list[Sample], truth: Array) -> dict[str, Array]:
    parts = {"all": np.full(len(truth), True)}
    parts |= {f"{a} to {b}": (a <= truth) & (truth <= b) for a, b in BANDS}
    for column in sorted(samples[0].fields.keys() & {"sex", "ethnicity"}, reverse=True):
        values = np.array([s.column(column) for s in samples])
        parts |= {str(value): values == value for value in np.unique(values)}
    return {name: own for name, own in parts.items() if own.any()}


def scores(samples: list[Sample], found: list[mwr.Prediction]) -> dict[str, Any]:
    truth, ranks = np.array([s.label for s in samples]), np.array([p.rank for p in found])
    low, high = np.array([p.interval for p in found]).T
    guesses = {"model": ranks}
    if "apparent" in samples[0].fields:
        guesses["crowd"] = np.array([float(s.column("apparent")) for s in samples])

    def rates(threshold: str, own: Array) -> list[float | None]:
        chances = np.array([(p.at_least or {})[threshold] for p in found])
        at = Decision(*(each[own] for each in (chances, truth >= int(threshold), ranks))).at(0.5)
        return [at["false_accept"], at["false_reject"]]

    rows = {
        name: {
            "count": int(own.sum()),
            "covered": 100 * ((low <= truth) & (truth <= high))[own].mean(),
            **{f"{k}_mae": np.abs(each - truth)[own].mean() for k, each in guesses.items()},
            **{f"{k}_bias": (each - truth)[own].mean() for k, each in guesses.items()},
            **{threshold: rates(threshold, own) for threshold in THRESHOLDS},
        }
        for name, own in _parts(samples, truth).items()
    }
    return {
        "parts": rows,
        "interval_width": (high - low).mean(),
        "unsettled": 100 * np.mean([not p.converged for p in found]),
        "unfamiliar": 100 * np.mean([p.unfamiliar for p in found]),
    }


def card(model: mwr.Predictor, samples: list[Sample], features: Array | None) -> dict[str, Any]:
    """`features` are those of aligned crops. Without them the images are photos."""
    if features is None:
        found = model.predict_batch([each.path for each in samples], at_least=THRESHOLDS)
    else:
        found = model.predict_features(features, at_least=THRESHOLDS)
    step = max(1, len(samples) // MIRRORED)
    images = (ImageOps.mirror(mwr.load_image(each.path)) for each in samples[::step])
    mirrored = model.predict_batch(images, aligned=features is not None)
    moves = np.abs([a.rank - b.rank for a, b in zip(found[::step], mirrored, strict=True)])
    return scores(samples, found) | {"mirror_five": 100 * np.mean(moves >= 5)}


def measure(data: Path, name: str) -> dict[str, Any]:
    lists = {key: read_list(data / path) for key, path in LISTS.items()}
    every_test, every_poor = SAMPLING[name]
    lists["utkface"] = lists["utkface"][::every_test]
    with mwr.Predictor(name, "cpu") as model:
        features = {
            key: model.embed([each.path for each in lists[key]], aligned=True)
            for key in ("appa-real", "utkface")
        }
        result = {key: card(model, own, features.get(key)) for key, own in lists.items()}
        animals = [model.predict_faces(path) for path in images_under(data / "animals")]
        passed = sum(any(not face.unfamiliar for face in each) for each in animals)
        result["animals"] = {"photos": len(animals), "passed": passed}
        known = lists["appa-real"], features["appa-real"]
        result["halves"] = chances_and_poor_pictures(model, *known, every_poor)
    return result | {"setup": str(model.setup)}


if __name__ == "__main__":
    for name in sys.argv[2:] or SAMPLING:
        found = measure(Path(sys.argv[1]), name)
        write_json(FOLDER / "models.json", result_of("models") | {name: found})
