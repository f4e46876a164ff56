import csv
import json

import numpy as np
import pytest
from matplotlib.cbook import get_sample_data
from PIL import Image

from mwr import Predictor
from mwr.bundle.familiarity import Familiarity, familiarity_arrays
from mwr.files import digest
from tests.support import AGES, UTK, mwr, needs_data


@pytest.fixture(scope="module")
def starter():
    with Predictor(AGES, "cpu") as model:
        yield model


@pytest.mark.parametrize("stored", [True, False])
def test_it_is_the_share_of_ordinary_images_that_lie_further(stored):
    rng, spreads = np.random.default_rng(0), np.geomspace(10, 0.1, 8)
    references, validation, new = np.float32(5 + rng.normal(size=(3, 900, 8)) * spreads)
    arrays = {"references": references}
    arrays |= familiarity_arrays(references, 5, validation if stored else None)
    familiarity = Familiarity(arrays)
    nearest = np.square(new[:, None] - references).sum(2).argsort(1)[:, :5]
    shares = familiarity.of(familiarity.whitened(new), nearest)
    assert np.quantile(shares, [0.1, 0.5, 0.9]) == pytest.approx([0.1, 0.5, 0.9], abs=0.05)
    # A small step, along the axis on which the references hardly vary.
    stepped = familiarity.whitened(new[:1] + np.eye(8, dtype=np.float32)[-1])
    assert familiarity.of(stepped, nearest[:1]) == 0


def test_plain_frames_noise_and_other_things_are_unfamiliar(starter, pictures):
    rng = np.random.default_rng(0)
    plain = [Image.new("RGB", (99, 99), each) for each in ("black", "white", "grey", "red", "tan")]
    noise = [rng.integers(0, 256, (side, side, 3), np.uint8) for side in (40, 160, 640)]
    others = [
        Image.open(get_sample_data(name)) for name in ("logo2.png", "Minduka_Present_Blue_Pack.png")
    ]
    assert starter.predict_batch(
        [*plain, *noise, *others, *pictures], aligned=True, columns=True
    ).unfamiliar.all()
    assert starter.predict(plain[0], aligned=True).unfamiliar is True


@needs_data
def test_faces_are_familiar(starter):
    rows = list(csv.DictReader((UTK / "all-ages-test.csv").read_text().splitlines()))[::12]
    paths = [next(UTK.glob(f"*/{row['filename']}")) for row in rows]
    assert starter.predict_batch(paths, aligned=True, columns=True).unfamiliar.mean() <= 0.03


def test_a_job_of_unfamiliar_pictures_is_told_once(bundle, pictures):
    other = mwr("predict", AGES, *pictures, "--aligned")
    assert other.stderr.count("cannot be trusted") == 1 and ": unfamiliar" in other.stdout
    assert "unfamiliar" not in mwr("predict", bundle, *pictures).stderr


def test_a_resumed_job_counts_what_it_had_done(pictures, tmp_path):
    for name in ("rows.csv", "rows.jsonl"):
        options = ("--out", tmp_path / name, "--resume", "--aligned")
        mwr("predict", AGES, *pictures[:3], *options)
        assert "4 of 4 pictures" in mwr("predict", AGES, *pictures[:4], *options).stderr


def test_export_takes_the_scale_from_the_validation_images(glasses, trained, tmp_path):
    options = ("--init", trained, "--epochs", 1, "--validation-list", glasses / "held")
    mwr("train", glasses / "test", *options, "--out", tmp_path / "run")
    mwr("export", tmp_path / "run", "--precision", "fp32", "--out", tmp_path / "b.mwr")
    with Predictor(tmp_path / "b.mwr", "cpu") as model:
        found = model.predict_batch(sorted(glasses.glob("held/*/*")), columns=True).familiarity
    assert np.sort(found) == pytest.approx(np.arange(100) / 100, abs=0.011)


def test_a_trace_names_its_references(bundle, glasses, pictures):
    row = json.loads(mwr("predict", bundle, pictures[9], "--trace", "--format", "jsonl").stdout)
    step = row["trace"][0]
    named = [(each["rank"], each["file"]) for each in row["nearest"]]
    for rank, file in [
        *named,
        (step["lower"], step["lower_file"]),
        (step["upper"], step["upper_file"]),
    ]:
        assert file in map(digest, (glasses / "train" / str(rank)).iterdir())
    assert round(np.mean([rank for rank, _ in named])) == row["initial_rank"]
    assert named[0][1] in mwr("predict", bundle, pictures[9], "--trace").stdout
