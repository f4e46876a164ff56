import json
import shutil
import sys

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import load_file

from mwr import Predictor
from mwr.data.lists.samples import read_list
from mwr.data.lists.splitting import split
from mwr.train import loop, train
from mwr.train.loop import TrainingLoop
from mwr.train.run_folder import read_run
from tests.conftest import SMALL
from tests.support import (
    DETECTOR,
    UTK,
    json_lines,
    mwr,
    needs_data,
    refusal,
    start,
    wait_until,
)


def metrics(folder):
    return json_lines((folder / "metrics.jsonl").read_text())


def test_it_learns_and_keeps_its_best_epoch(trained, bundle, glasses):
    rows = metrics(trained)
    assert [row for row in rows if row["best"]][-1]["mae"] == min(row["mae"] for row in rows)
    assert json.loads(mwr("eval", bundle, glasses / "test", "--format", "json").stdout)["mae"] < 0.8


@pytest.mark.parametrize(
    ("folders", "options", "ranks"),
    [
        ({"0": 0, "1": 9}, (), {0, 1}),
        ({"0": 0, "1": 2, "4": 5, "9": 9}, ("--scheme", "geometric", "--tau", 0.5), set(range(10))),
        ({"1930s": 0, "1940s": 4, "1950s": 9}, ("--wide-pairs",), {1930, 1940, 1950}),
        ({"low": 0, "half": 4, "full": 9}, ("--classes", "low,half,full"), {0, 1, 2}),
    ],
    ids=["two ranks", "gaps", "decades", "classes"],
)
def test_any_ordinal_task(glasses, tmp_path, folders, options, ranks):
    data, out = tmp_path / "data", tmp_path / "b.mwr"
    for name, level in folders.items():
        shutil.copytree(glasses / "train" / str(level), data / name)
    said = mwr("train", data, "--out", tmp_path / "run", *SMALL, *options).stderr
    assert "Task: ranks" in said and "tau" in said
    mwr("export", tmp_path / "run", "--out", out, "--precision", "fp32")
    rows = json_lines(mwr("predict", out, data, "--format", "jsonl").stdout)
    assert len({row["rank"] for row in rows}) > 1 and {row["rank"] for row in rows} <= ranks
    if "--classes" in options:
        assert {(row["rank"], row["label"]) for row in rows} <= set(enumerate(folders))
    small = 0.1 * (max(ranks) - min(ranks))
    assert json.loads(mwr("eval", out, data, "--format", "json").stdout)["mae"] < small
    # Validation turns rho into ranks by itself, and picks the epoch that is kept.
    assert min(row["mae"] for row in metrics(tmp_path / "run")) < small


def test_separate_encoders_and_a_start_from_another_run(trained, glasses, tmp_path):
    options = ("--init", trained, "--encoders", "separate", "--epochs", 1, "--lr", 0)
    mwr("train", glasses / "few", "--out", tmp_path / "run", *options)
    assert [row["stage"] for row in metrics(tmp_path / "run")] == [
        "global",
        "local0",
        "local1",
        "local2",
    ]
    old, new = (load_file(each / "model.safetensors") for each in (trained, tmp_path / "run"))
    assert torch.equal(old["encoders.0.neck.weight"], new["encoders.3.neck.weight"])
    mwr("export", tmp_path / "run", "--out", tmp_path / "b.mwr", "--precision", "fp32")
    assert len(list((tmp_path / "b.mwr").glob("encoder-*"))) == 4


def test_a_killed_run_resumes_to_the_same_weights(glasses, tmp_path):
    """Sums depend on the number of threads, so both processes are given the same."""
    chance = ("--augment", "scan", "--balance", 0.5, "--threads", 1)
    command = ("train", glasses / "test", *SMALL, *chance, "--epochs", 12, "--out")
    process = start(*command, tmp_path / "killed")
    wait_until((tmp_path / "killed" / "state.pt").exists, process)
    process.kill()
    process.wait()
    assert len(metrics(tmp_path / "killed")) < 12
    assert "Resuming after" in mwr(*command, tmp_path / "killed").stderr
    mwr(*command, tmp_path / "whole")
    killed, whole = (load_file(tmp_path / n / "model.safetensors") for n in ("killed", "whole"))
    torch.testing.assert_close(killed, whole)


def test_a_timm_backbone_from_a_file_keeps_its_own_preprocessing(glasses, tmp_path):
    backbone = timm.create_model("test_resnet.r160_in1k")
    torch.save(backbone.state_dict(), tmp_path / "weights.pth")
    options = ("--backbone", "test_resnet.r160_in1k", "--weights", tmp_path / "weights.pth")
    mwr("train", glasses / "few", "--out", tmp_path / "run", *options, "--epochs", 1, "--lr", 0)
    found = load_file(tmp_path / "run" / "model.safetensors")["encoders.0.backbone.conv1.0.weight"]
    assert torch.equal(found, backbone.conv1[0].weight)
    mwr("export", tmp_path / "run", "--out", tmp_path / "b.mwr")
    with Predictor(tmp_path / "b.mwr", "cpu") as model:
        assert model.manifest.preprocessing.mean == tuple(backbone.pretrained_cfg["mean"])


def test_crop_sets_what_the_encoder_sees_and_passes_to_later_runs(glasses, tmp_path):
    command = ("train", glasses / "few", "--epochs", 1, "--out")
    mwr(*command, tmp_path / "first", "--backbone", "mini", "--size", 32, "--crop", 0.5)
    mwr(*command, tmp_path / "next", "--init", tmp_path / "first", "--size", 48)
    mwr("export", tmp_path / "next", "--out", tmp_path / "b.mwr")
    with Predictor(tmp_path / "b.mwr", "cpu") as model:
        assert model.manifest.preprocessing.box(Image.new("RGB", (80, 80))) == (20, 20, 60, 60)


def test_the_papers_recipe(glasses, tmp_path):
    options = ("--recipe", "paper", "--weights", "random", "--size", 32, "--groups", "none")
    mwr("train", glasses / "few", "--out", tmp_path / "run", *options, "--epochs", 1)
    settings = read_run(tmp_path / "run").settings
    assert (settings.backbone, settings.batch, settings.lr) == ("vgg16_bn", 18, 1e-4)
    weights = load_file(tmp_path / "run" / "model.safetensors")
    assert weights["heads.0.first.weight"].shape == (512, 1536)


@needs_data
def test_training_on_faces_aligns_as_prediction_does(tmp_path):
    for age in (5, 30, 70):
        (tmp_path / "data" / str(age)).mkdir(parents=True)
        for path in sorted((UTK / "utk").glob(f"{age}_*"))[:5]:
            shutil.copy(path, tmp_path / "data" / str(age))
    Image.new("RGB", (99, 99)).save(tmp_path / "data" / "30" / "blank.png")
    faces, folder, out = ("--detector", DETECTOR), tmp_path / "run", tmp_path / "b.mwr"
    said = mwr(
        "train", tmp_path / "data", "--out", folder, *SMALL, "--epochs", 1, "--faces", *faces
    )
    assert "No face in row" in said.stderr
    mwr(
        "export",
        folder,
        "--out",
        out,
        "--references",
        tmp_path / "data",
        *faces,
        "--precision",
        "fp32",
    )
    crop = read_list(folder / "train.csv")[0].path
    (photo,) = (tmp_path / "data").glob(f"*/{crop.stem.partition('-')[2]}.jpg")
    with Predictor(out, "cpu") as model:
        assert model.predict_faces(photo)[0].value == pytest.approx(
            model.predict(crop).value, abs=0.01
        )


def test_copies_of_a_file_share_a_side_of_the_split(glasses, tmp_path):
    for copy in ("a", "b"):
        shutil.copytree(glasses / "train" / "3", tmp_path / "3" / copy)
    fit, held = ({sample.path.name for sample in side} for side in split(read_list(tmp_path), 0.3))
    assert fit and held and not fit & held


def test_mistakes_are_named_before_any_training(trained, glasses, tmp_path):
    command = ("train", glasses / "train", *SMALL, "--out")
    assert "holds another run" in refusal(*command, trained)
    assert "something other than a run" in refusal(*command, glasses)
    assert "not a timm model" in refusal(*command, tmp_path / "run", "--backbone", "resnet19")
    assert "epochs must be at least 1" in refusal(*command, tmp_path / "run", "--epochs", 0)
    assert "balance must be from 0 to 1" in refusal(*command, tmp_path / "run", "--balance", 2)
    assert "crop must be from 0.25 to 1" in refusal(*command, tmp_path / "run", "--crop", 95)
    data = shutil.copytree(glasses / "few", tmp_path / "data")
    (data / "4" / "1.png").write_bytes(b"")
    assert "1.png: the file is empty" in refusal("train", data, *SMALL, "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_run_that_diverges_stops_and_saves_no_weights(glasses, tmp_path):
    command = ("train", glasses / "train", *SMALL, "--epochs", 1, "--out", tmp_path / "run")
    assert "training diverged" in refusal(*command, "--lr", 1e30, "--head-lr", 1e30)
    assert not (tmp_path / "run" / "model.safetensors").exists()


def test_a_run_begun_in_fp32_resumes_where_fp16_needs_a_scaler(glasses, tmp_path, monkeypatch):
    def stop(*_, save=torch.save):
        save(*_)
        monkeypatch.setattr(TrainingLoop, "_epoch", lambda *_: sys.exit(1))

    command = ("train", glasses / "few", *SMALL, "--epochs", 2, "--out", tmp_path / "run")
    monkeypatch.setattr(torch, "save", stop)
    mwr(*command, fails=True)
    monkeypatch.undo()
    monkeypatch.setattr("mwr.train.loop.fast_dtype", lambda *_: torch.float16)
    assert "Resuming after 1" in mwr(*command).stderr
    assert torch.load(tmp_path / "run" / "state.pt")["scaler"]["scale"] > 0


def test_the_function_takes_paths_and_numpys_numbers(trained, glasses, tmp_path):
    rows = train(glasses / "few", tmp_path / "run", init=trained, epochs=1, lr=np.float64(1e-4))
    settings = read_run(tmp_path / "run").settings
    assert (len(rows), settings.init, settings.lr) == (1, str(trained), 1e-4)


def test_several_lists_with_weights_and_two_views_of_each_image(glasses, tmp_path, monkeypatch):
    steps, load = [], loop.batches
    monkeypatch.setattr(loop, "batches", lambda own, *more: steps.append(own) or load(own, *more))
    lists = (glasses / "train", glasses / "few", "--validation-list", glasses / "test")
    command = ("train", *lists, *SMALL, "--epochs", 1, "--batch", 16)
    assert "1 numbers for 2 lists" in refusal(*command, "--out", tmp_path, "--list-weights", 1)
    assert "above 0" in refusal(*command, "--out", tmp_path, "--list-weights", "1,0")
    for weight in (0.001, 10):
        mwr(
            *command, "--out", tmp_path / str(weight), "--list-weights=1,3", "--consistency", weight
        )
    assert steps[0] == steps[1] and steps[0][0::2] == steps[0][1::2]
    assert np.mean(["few" in each.path.parts for each in steps[0]]) == pytest.approx(0.75, abs=0.1)
    assert metrics(tmp_path / "10")[0]["loss"] > metrics(tmp_path / "0.001")[0]["loss"] + 0.05
    assert read_run(tmp_path / "10").task.average_circles
