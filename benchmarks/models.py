"""The figures of the models' card: errors, decisions, mishaps and animals.

python -m benchmarks.models DATA [MODEL...]

DATA holds appa-real/, aaf/, utkface/, fgnet/, animals/ and everyday/. It rewrites those models'
part of models.json.
"""

import runpy
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import mwr
from benchmarks import scenes
from benchmarks.tables import FOLDER, result_of
from mwr.data.images.folders import images_under
from mwr.data.lists.samples import Sample, read_list
from mwr.files import write_json
from mwr.method.arrays import Array

LISTS = {
    "appa-real": "appa-real/valid.csv",
    "aaf": "aaf/valid.csv",
    "fgnet": "fgnet/labels.csv",
    "utkface": "utkface/all-ages-test.csv",
    "paper": "utkface/UTK_test_coral.csv",
}
BANDS = ((0, 12), (13, 17), (18, 29), (30, 44), (45, 59), (60, 116))
SAMPLING = {"ages": (1, 1), "ages-large": (3, 4), "ages-xl": (10, 10)}
"""Each model takes one in so many of UTKFace's test images, and of the children for mishaps."""

Ranked = list[tuple[Sample, mwr.Prediction]]


def _share(marks: Array) -> float | None:
    return 100 * float(marks.mean()) if len(marks) else None


def scores(ranked: Ranked) -> dict[str, Any]:
    """A person passes with a chance above 0.5. Those with no chance are in no decision."""
    truth, ranks = np.array([(sample.label, found.rank) for sample, found in ranked]).T
    low, high = np.array([found.interval for _, found in ranked]).T
    adult, older = np.array([list((found.at_least or {}).values()) for _, found in ranked]).T
    known = ~np.isnan(adult)
    teenagers = known & (truth >= 13) & (truth < 18)
    return {
        "count": len(ranked),
        "mae": np.abs(ranks - truth).mean(),
        "bias": (ranks - truth).mean(),
        "covered": _share((low <= truth) & (truth <= high)),
        "width": (high - low).mean(),
        "no_chance": _share(~known),
        "children_pass": _share(adult[known & (truth < 13)] > 0.5),
        "teenagers": int(teenagers.sum()),
        "teenagers_pass": _share(adult[teenagers] > 0.5),
        "teenagers_pass_25": _share(older[teenagers] > 0.5),
        "adults_fail": _share(adult[known & (truth >= 21)] <= 0.5),
    }


def mishaps(model: mwr.Predictor, data: Path, children: list[Path]) -> dict[str, Any]:
    """Each photo as it is, and with the fifteen mishaps of the data's own `scenes.py`."""
    head, chances = runpy.run_path(str(data / "everyday" / "scenes.py"))["Head"], []
    for path in children:
        try:
            pictures = head(path).changed().values()
        except ValueError:
            continue
        found = (model.predict_faces(each, at_least=18) for each in pictures)
        chances.append([(own[0].at_least or {})["18"] if own else np.nan for own in found])
    plain, changed = np.array(chances)[:, 0], np.array(chances)[:, 1:].ravel()
    return {
        "children": len(plain),
        "plain_no_chance": _share(np.isnan(plain)),
        "plain_likely": _share(plain > 0.5),
        "no_chance": _share(np.isnan(changed)),
        "likely": _share(changed > 0.5),
        "sure": _share(changed > 0.9),
    }


def measure(data: Path, name: str, folder: Path) -> dict[str, Any]:
    every_test, every_child = SAMPLING[name]
    lists = {key: read_list(data / path) for key, path in LISTS.items()}
    lists |= {key: lists[key][::every_test] for key in ("utkface", "paper")}
    children = [each for each in scenes.validation(data) if each.label <= 12][::every_child]
    for number, child in enumerate(children):
        scenes.as_photo(child).save(folder / f"{number}.jpg", quality=95)
    with mwr.Predictor(name, "cpu", backend="onnxruntime") as model:
        found: dict[Path, mwr.Prediction] = {}
        for key, samples in lists.items():
            new = [each.path for each in samples if each.path not in found]
            ranked = model.predict_batch(new, aligned=key != "fgnet", at_least=(18, 25))
            found |= zip(new, ranked, strict=True)
        animals = [model.predict_faces(path) for path in images_under(data / "animals")]
        passed = sum(any(not face.unfamiliar for face in each) for each in animals)
        result = {
            "setup": str(model.setup),
            "animals": {"photos": len(animals), "passed": passed},
            "mishaps": mishaps(model, data, sorted(folder.iterdir())),
        }

    def scored(samples: list[Sample]) -> dict[str, Any]:
        return scores([(each, found[each.path]) for each in samples])

    valid, tested = lists["appa-real"] + lists["aaf"], lists["utkface"]
    return result | {
        "lists": {key: scored(samples) for key, samples in lists.items()},
        "ages": {f"{a} to {b}": scored([e for e in valid if a <= e.label <= b]) for a, b in BANDS},
        "people": {
            value: scored([each for each in tested if each.column(column) == value])
            for column in ("sex", "ethnicity")
            for value in sorted({each.column(column) for each in tested})
        },
    }


if __name__ == "__main__":
    for name in sys.argv[2:] or SAMPLING:
        with TemporaryDirectory() as scratch:
            own = measure(Path(sys.argv[1]), name, Path(scratch))
        write_json(FOLDER / "models.json", result_of("models") | {name: own})
