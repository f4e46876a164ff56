import json
import math

import numpy as np
import pytest
from PIL import Image

from mwr.bench.accuracy.scores import mae_interval, scores
from tests.support import mwr, refusal


def test_scores_by_hand(model):
    assert scores(
        np.array([1, 0, 6, 7]), np.ones(4), model.manifest, [2], np.array([0, 1, 5, 3])
    ) == {
        "mae": 3,
        "mse": 15.5,
        "bias": 2.5,
        "cs": 75,
        "cs2": 50,
        "accuracy": 25,
        "one_off": 50,
        "epsilon_error": pytest.approx(1 - (1 + 2 * math.exp(-0.5) + math.exp(-2)) / 4),
    }


def test_the_bootstrap_interval_is_near_the_normal_one():
    errors = np.random.default_rng(0).integers(-10, 11, 2000)
    mean, half = np.abs(errors).mean(), 1.96 * np.abs(errors).std() / 2000**0.5
    assert mae_interval(errors) == pytest.approx([mean - half, mean + half], abs=0.02)


@pytest.fixture
def labels(pictures, tmp_path):
    rows = [f"{path},{path.parent.name},{n % 2},1.5\n" for n, path in enumerate(pictures)]
    (tmp_path / "list.csv").write_text("filename,age,fold,stdv\n" + "".join(rows))
    return tmp_path / "list.csv"


def test_stages_folds_and_coverage(bundle, model, pictures, labels):
    command = ("eval", bundle, labels, "--device", "cpu", "--precision", "fp32", "--format", "json")
    result = json.loads(mwr(*command, "--by", "fold", "--by", "rank").stdout)
    found, truth = model.predict_batch(pictures), np.arange(40) // 4
    for stage, field in {
        "initial": "initial_rank",
        "global": "global_rank",
        "local": "rank",
    }.items():
        errors = np.abs([getattr(each, field) for each in found] - truth)
        assert result["stages"][stage]["mae"] == errors.mean()
    covered = [p.interval[0] <= rank <= p.interval[1] for p, rank in zip(found, truth, strict=True)]
    assert result["coverage"] == 100 * np.mean(covered) and "epsilon_error" in result
    assert list(result["by"]["rank"]) == list("0123456789")
    fold = json.loads(mwr(*command, "--where", "fold=1").stdout)
    assert (fold["count"], fold["mae"]) == (20, errors[1::2].mean())
    assert result["by"]["fold"]["1"]["mae"] == fold["mae"]
    assert "no column 'sex'" in refusal(*command, "--by", "sex")


def test_the_report(bundle, labels, tmp_path):
    for _ in range(2):
        assert "eps-error" in mwr("eval", bundle, labels, "--report", tmp_path / "report").stdout
    pictures = [np.asarray(Image.open(path)) for path in (tmp_path / "report").glob("*.png")]
    assert len(pictures) == 7 and all(each.std() > 10 for each in pictures)
    assert "something other than a report" in refusal("eval", bundle, labels, "--report", tmp_path)
