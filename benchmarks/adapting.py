"""What `mwr adapt` gains and costs for `ages`, and which images it finds unfamiliar.

python -m benchmarks.adapting DATA [THINGS]

DATA holds appa-real/, utkface/ and fgnet/. THINGS is a folder of pictures with no faces.
"""

import json
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image

import mwr
from benchmarks.scenes import AGES
from mwr.bench.speed.timing import one_by_one, race
from mwr.data.images.folders import images_under
from mwr.data.lists.samples import Sample, read_list, write_list
from mwr.faces.lists import align_samples

DRAWS, IMAGES = 10, 200


def _scores(bundle: Path, features: Any, samples: list[Sample]) -> dict[str, float]:
    with mwr.Predictor(bundle, "cpu") as model:
        found = model.predict_features(features)
    truth = np.array([sample.label for sample in samples])
    errors, (low, high) = [p.rank for p in found] - truth, np.array([p.interval for p in found]).T
    covered = 100 * np.mean((low <= truth) & (truth <= high))
    return {"mae": np.abs(errors).mean(), "bias": errors.mean(), "coverage": covered}


def gains(samples: list[Sample], features: Any, chosen: list[Any], folder: Path) -> dict[str, Any]:
    """Adapt on the rows of each draw in `chosen`, and score the rest."""
    found: dict[str, list[dict[str, float]]] = {"before": [], "after": []}
    written = 0
    for rows in chosen:
        write_list(folder / "own.csv", [samples[row] for row in rows])
        result = mwr.export.adapt(AGES, folder / "own.csv", folder / "own.mwr", aligned=True)
        rest, written = np.setdiff1d(np.arange(len(samples)), rows), written + result.written
        for when, bundle in zip(found, (AGES, folder / "own.mwr"), strict=True):
            used = bundle if result.written else AGES
            found[when].append(_scores(used, features[rest], [samples[row] for row in rest]))
    means = {
        when: {key: statistics.fmean(row[key] for row in rows) for key in rows[0]}
        for when, rows in found.items()
    }
    return {"draws": len(chosen), "written": written, **means}


def costs(samples: list[Sample], folder: Path) -> dict[str, float]:
    write_list(folder / "own.csv", samples)
    paths, seconds = [sample.path for sample in samples], {}
    for name, work in {
        "predict": lambda: mwr.batch.predict(AGES, paths, device="cpu"),
        "adapt": lambda: mwr.export.adapt(
            AGES, folder / "own.csv", folder / "own.mwr", device="cpu"
        ),
    }.items():
        start = time.perf_counter()
        work()
        seconds[f"{name}_seconds"] = time.perf_counter() - start
    with mwr.Predictor(AGES, "cpu") as plain, mwr.Predictor(folder / "own.mwr", "cpu") as own:
        arrays = [
            plain.manifest.preprocessing(mwr.load_image(sample.path)) for sample in samples[:20]
        ]
        contenders = {
            "plain": one_by_one(lambda n: plain.predict(arrays[n], prepared=True)),
            "adapted": one_by_one(lambda n: own.predict(arrays[n], prepared=True)),
        }
        timings = race(contenders, len(arrays), seconds=0, rounds=100)
    return seconds | {f"{name}_fps": timing.fps(1) for name, timing in timings.items()}


def _quarters(image: Image.Image) -> list[Image.Image]:
    w, h = image.width // 2, image.height // 2
    return [image.crop((x, y, x + w, y + h)) for x in (0, w) for y in (0, h)]


def measure(data: Path, things: Path | None, folder: Path) -> dict[str, Any]:
    rng, photos = np.random.default_rng(0), read_list(data / "fgnet" / "labels.csv")
    with mwr.Predictor(AGES, "cpu") as model:
        shape = model.manifest.preprocessing
        lists = {
            "appa-real": read_list(data / "appa-real" / "valid.csv"),
            "utkface": read_list(data / "utkface" / "all-ages-test.csv"),
            "fgnet": align_samples(photos, model.face_finder(), shape, folder / "faces"),
        }
        pictures = [mwr.load_image(path) for path in images_under(things)] if things else []
        others: dict[str, list[Any]] = {
            "fgnet, unaligned": [sample.path for sample in photos],
            "plain": [np.full((200, 200, 3), rng.integers(0, 256, 3), np.uint8) for _ in range(50)],
            "noise": [rng.integers(0, 256, (s, s, 3), np.uint8) for s in range(20, 1020, 20)],
            "things": [part for each in pictures for part in (each, *_quarters(each))],
        }
        images = {name: [each.path for each in own] for name, own in lists.items()} | others
        features = {name: model.embed(own, aligned=True) for name, own in images.items() if own}
        unfamiliar = {
            name: {"images": len(own), "unfamiliar": 100 * statistics.fmean(marks)}
            for name, own in features.items()
            if (marks := [bool(each.unfamiliar) for each in model.predict_features(own)])
        }
    people = np.array([sample.column("person") for sample in lists["fgnet"]])
    draws = {
        name: [rng.choice(len(own), IMAGES, replace=False) for _ in range(DRAWS)]
        if name != "fgnet"
        else [np.flatnonzero(people != person) for person in np.unique(people)]
        for name, own in lists.items()
    }
    return {
        "setup": str(model.setup),
        "versions": model.setup.versions,
        "gains": {n: gains(own, features[n], draws[n], folder) for n, own in lists.items()},
        "costs": costs(lists["appa-real"][:IMAGES], folder),
        "familiarity": unfamiliar,
    }


if __name__ == "__main__":
    data, *things = (Path(each).absolute() for each in sys.argv[1:])
    with TemporaryDirectory() as scratch:
        print(json.dumps(measure(data, next(iter(things), None), Path(scratch)), indent=1))
