import json
import sys

import numpy as np
import onnxruntime
import pytest

from mwr import Predictor
from tests.support import ROOT, evaluation, json_lines, listed, mwr, prepared, run

WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from mwr.cli import main; main()"


def litres(path):
    return round(0.25 + 0.137 * int(path.parent.name) + 0.001 * (int(path.stem) % 7), 4)


@pytest.fixture(scope="module")
def in_litres(made, glasses):
    def write(folder):
        labels = listed(folder / "train.csv", glasses / "train", litres)
        script = ROOT / "examples" / "own_encoder.py"
        run(sys.executable, script, labels, folder / "run", folder / "b.mwr")

    return made("litres", write)


def test_it_predicts_in_the_users_unit_with_no_pytorch(in_litres, pictures):
    command = ("predict", in_litres / "b.mwr", *pictures, "--format", "jsonl", "--trace")
    rows = json_lines(run(sys.executable, "-c", WITHOUT_TORCH, *command).stdout)
    truth = np.array([litres(path) for path in pictures])
    for key in ("rank", "value", "initial_rank", "global_rank"):
        # A constant guess is off by 0.34.
        assert np.abs([row[key] for row in rows] - truth).mean() < 0.12
    last = rows[0]["trace"][-1]
    assert 0.25 <= last["lower"] < last["upper"] <= 1.5 and last["rank"] == rows[0]["rank"]
    assert all(0.25 <= each["rank"] <= 1.5 for each in rows[0]["nearest"])


def test_every_command_keeps_the_unit(in_litres, glasses, pictures, tmp_path):
    bundle, held = tmp_path / "b.mwr", listed(tmp_path / "held.csv", glasses / "held", litres)
    mwr("export", in_litres / "run", "--intervals", held, "--precision", "fp32", "--out", bundle)
    test = listed(tmp_path / "test.csv", glasses / "test", litres)
    scores = evaluation(bundle, test, "--by", "rank", "--report", tmp_path / "report")
    assert scores["mae"] < 0.12 < scores["constant_mae"] and scores["coverage"] > 70
    assert scores["interval_width"] < 0.7 and "0.25" in scores["by"]["rank"]
    assert json.loads(mwr("info", bundle, "--format", "json").stdout)["bundle"]["ranks"][0] == 0.25
    mwr("pack", bundle, "--to", "onnx", "--out", tmp_path / "b.onnx")
    with Predictor(bundle, "cpu") as model:
        found, images = model.predict_batch(pictures, columns=True), prepared(model, pictures)
        alone = model.predict(pictures[7])
    assert (alone.rank, list(alone.interval)) == (found.rank[7], found.interval[7].tolist())
    rank, value = onnxruntime.InferenceSession(tmp_path / "b.onnx").run(
        ["rank", "value"], {"images": images}
    )
    assert rank == pytest.approx(found.rank) and value == pytest.approx(found.value, abs=1e-4)
    mwr("predict", bundle, pictures[7], "--trace", "--out", tmp_path / "rows.parquet")
    (row,) = (
        pytest.importorskip("pyarrow.parquet").read_table(tmp_path / "rows.parquet").to_pylist()
    )
    assert (row["rank"], tuple(row["interval"])) == (alone.rank, alone.interval)
    assert f" {alone.rank} " in mwr("predict", bundle, pictures[7]).stdout


def test_without_its_class_a_module_goes_on_frozen(in_litres, glasses, tmp_path):
    labels = listed(tmp_path / "list.csv", glasses / "held", litres)
    for name in ("run", "b.mwr"):
        options = ("--init", in_litres / name, "--epochs", 1, "--out", tmp_path / f"from-{name}")
        assert "stays frozen" in mwr("train", labels, *options).stderr
        (row,) = json_lines((tmp_path / f"from-{name}" / "metrics.jsonl").read_text())
        assert row["mae"] < 0.15
