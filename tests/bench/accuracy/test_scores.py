import numpy as np
import pytest

from mwr.bench.accuracy.scores import agreement, confusion, scores
from tests.support import evaluation, mwr

FOUND, TRUTH = np.array([0, 2, 2, 3, 3, 1]), np.array([0, 1, 2, 2, 3, 0])


def test_the_measures_of_agreement(model):
    matrix = confusion(FOUND, TRUTH, model.manifest)
    assert matrix["counts"] == [[1, 1, 0, 0], [0, 0, 1, 0], [0, 0, 1, 1], [0, 0, 0, 1]]
    counts, weights = np.array(matrix["counts"]), np.square(np.arange(4)[:, None] - np.arange(4))
    by_chance = np.outer(counts.sum(1), counts.sum(0)) / 6
    places = [1, 3.5, 3.5, 5.5, 5.5, 2], [1.5, 3, 4.5, 4.5, 6, 1.5]
    assert agreement(FOUND, TRUTH) == pytest.approx(
        {
            "kappa": 1 - (weights * counts).sum() / (weights * by_chance).sum(),
            "spearman": np.corrcoef(*places)[0, 1],
            "constant_mae": 1,
        }
    )
    assert scores(FOUND, TRUTH, model.manifest, ())["bias"] == 0.5
    assert agreement(TRUTH[:1], TRUTH[:1]) == {"spearman": None, "kappa": None, "constant_mae": 0}


def test_classes_keep_their_names(trained, glasses, tmp_path):
    names = [f"level{letter}" for letter in "abcdefghij"]
    options = ("--init", trained, "--epochs", 1, "--classes", ",".join(names))
    mwr("train", glasses / "few", *options, "--out", tmp_path / "run")
    mwr("export", tmp_path / "run", "--precision", "fp32", "--out", tmp_path / "b.mwr")
    command = (tmp_path / "b.mwr", glasses / "test", "--by", "rank")
    found = evaluation(*command)
    assert [each["label"] for each in found["by"]["rank"].values()] == names
    assert found["confusion"]["labels"] == names
    assert mwr("eval", *command).stdout.count("\nlevelc ") == 2
