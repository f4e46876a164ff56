"""Runs that start from a bundle, from their own end, or from the user's encoder."""

import json

import numpy as np
import onnx
import pytest
import torch
from PIL import Image
from torch import nn

from mwr import BundleError, CheckpointError, InputError, Predictor
from mwr.data.lists.samples import read_list, write_list
from mwr.data.lists.subsets import stratified_sample
from mwr.export import export
from mwr.graphs.values import Graph
from mwr.networks import onnx_encoder
from mwr.train import train
from tests.conftest import SMALL
from tests.support import AGES, UTK, evaluation, listed, mwr, needs_data, refusal
from tests.train.test_command import metrics

TINY = {"size": 16, "features": 8, "hidden": 8, "epochs": 1, "groups": "none"}


def test_a_bundle_gives_back_what_it_had_learnt(bundle, glasses, tmp_path):
    (row,) = train(glasses / "held", tmp_path / "run", init=bundle, epochs=1, validation=0.3)
    assert row["mae"] < 0.8 and row["regression_mae"] < 0.8 and row["loss"] < 0.45
    assert json.loads((tmp_path / "run" / "run.json").read_text())["settings"]["rate"] == 2e-4
    export(tmp_path / "run", tmp_path / "b.mwr", precision="fp32")
    assert evaluation(tmp_path / "b.mwr", glasses / "test")["mae"] < 0.8


def test_a_bundle_of_six_encoders(six, authors, tmp_path):
    (row,) = train(authors / "references.csv", tmp_path / "run", init=six, epochs=1, size=32)
    assert np.isfinite(row["loss"]) and row["stage"] == "shared"


@needs_data
def test_the_starter_stays_good(tmp_path):
    some = stratified_sample(read_list(UTK / "UTK_train_coral.csv"), 300)
    write_list(tmp_path / "list.csv", some)
    (row,) = train(tmp_path / "list.csv", tmp_path / "run", init=AGES, epochs=1, validation=0.3)
    before = evaluation(AGES, tmp_path / "run" / "validation.csv")["mae"]
    assert row["mae"] < before + 0.6  # A constant guess is off by 9.


@pytest.mark.parametrize(("encoders", "count"), [("shared", 1), ("separate", 4)])
def test_a_finished_run_takes_more_epochs(glasses, tmp_path, encoders, count):
    command = ("train", glasses / "few", *SMALL, "--encoders", encoders, "--out", tmp_path / "run")
    mwr(*command, "--epochs", 1)
    first = metrics(tmp_path / "run")
    mwr(*command, "--epochs", 2)
    mwr(*command)
    rows = metrics(tmp_path / "run")
    assert rows[:count] == first and [row["epoch"] for row in rows[count:]] == [2] * count
    assert "epochs 2, not 1" in refusal(*command, "--epochs", 1)
    assert Image.open(tmp_path / "run" / "learning-curve.png").height == 330 * count


def test_split_by_reaches_the_run(glasses, tmp_path):
    paths = sorted(glasses.glob("held/*/*"))
    rows = "".join(f"{path},{path.parent.name},{path.stem}\n" for path in paths)
    (tmp_path / "list.csv").write_text("file,rank,person\n" + rows)
    train(tmp_path / "list.csv", tmp_path / "run", backbone="mini", split_by="person", **TINY)
    fit, held = (
        {each.path.stem for each in read_list(tmp_path / "run" / name)}
        for name in ("train.csv", "validation.csv")
    )
    assert held and not fit & held


def pooling_graph(path, kind=np.float32, shape=("n", 3, 32, 32), flatten=True, reshape=None):
    """The mean colour of each band of the image, at a strange scale, in an old opset."""
    graph = Graph()
    graph.opset, value = 11, graph.input("pixels", kind, shape).astype(np.float32)
    value = value.transpose(0, 3, 1, 2) if shape[-1] == 3 else value
    value = value.op("AveragePool", kernel_shape=[2, 8], strides=[2, 8]) * 50
    value = value.reshape(*reshape) if reshape else value
    output = (value.op("Flatten"), [shape[0], 192]) if flatten else (value, [shape[0], 3, 16, 4])
    model = graph.model("pool", pooled=output)
    for node in model.graph.node:
        node.name = ""
    onnx.save(model, path)
    return path


def test_an_onnx_encoder_meets_each_image_once(glasses, tmp_path, monkeypatch):
    seen, encode = [], onnx_encoder.encode
    monkeypatch.setattr(onnx_encoder, "encode", lambda s, x: seen.append(len(x)) or encode(s, x))
    grams = listed(tmp_path / "grams.csv", glasses / "train", lambda p: 403 * int(p.parent.name))
    encoder = pooling_graph(tmp_path / "e.onnx", shape=(1, 3, 32, 32))
    options = ("--encoder", encoder, "--features", 16, "--hidden", 32, "--epochs", 15, "--lr", 5e-3)
    mwr("train", grams, *options, "--out", tmp_path / "run")
    encoded = sum(seen)
    mwr("train", grams, *options, "--epochs", 16, "--out", tmp_path / "run")
    assert 240 < encoded == sum(seen) < 3 * 240  # With their copies.
    encoder.unlink()
    mwr("export", tmp_path / "run", "--out", tmp_path / "b.mwr")
    test = listed(tmp_path / "test.csv", glasses / "test", lambda p: 403 * int(p.parent.name))
    scores = evaluation(tmp_path / "b.mwr", test)
    assert scores["mae"] < 0.5 * scores["constant_mae"] and scores["confusion"]["ranks"][1] == 403


@pytest.mark.parametrize(
    ("kind", "shape"),
    [(np.float16, ("n", 32, 32, 3)), (np.uint8, ("n", 32, 32, 3)), (np.uint8, ("n", 3, "h", "w"))],
)
def test_other_layouts_and_types(glasses, pictures, tmp_path, kind, shape):
    encoder = pooling_graph(tmp_path / "e.onnx", kind, shape)
    settings = TINY | {"size": 32, "features": 0, "mean": [0, 0, 0], "std": [1 / 255] * 3}
    train(glasses / "few", tmp_path / "run", encoder=encoder, **settings)
    export(tmp_path / "run", tmp_path / "b.mwr", precision="fp32")
    with Predictor(tmp_path / "b.mwr", "cpu") as model:
        images = np.stack([model.manifest.preprocessing(Image.open(p)) for p in pictures[:2]])
        found = model.embed(pictures[:2])
    bands = images.transpose(0, 3, 1, 2).reshape(2, 3, 16, 2, 4, 8).mean((3, 5)).reshape(2, -1)
    assert np.corrcoef(found[0] - found[1], bands[0] - bands[1])[0, 1] > 0.9999


def test_onnx_files_that_cannot_serve(glasses, tmp_path):
    path = tmp_path / "e.onnx"
    for write, cause in [
        (lambda: None, "does not exist"),
        (lambda: path.write_text("no model"), "not an ONNX model"),
        (lambda: pooling_graph(path, shape=(1, 1, 32, 32)), "square RGB images"),
        (lambda: pooling_graph(path, flatten=False), "must give a vector"),
        (lambda: pooling_graph(path, reshape=(1, -1)), "batch of two"),
    ]:
        write()
        with pytest.raises(CheckpointError, match=cause):
            train(glasses / "few", tmp_path / "run", encoder=path)
    assert not (tmp_path / "run").exists()


def test_a_module_keeps_its_frozen_layers_and_is_left_as_it_was(glasses, pictures, tmp_path):
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Conv2d(4, 4, 3), nn.AdaptiveAvgPool2d(1))
    module[0].requires_grad_(False)
    before = [each.clone() for each in module.parameters()]
    train(glasses / "few", tmp_path / "run", encoder=module, **TINY)
    assert all(map(torch.equal, before, module.parameters()))
    state = torch.load(tmp_path / "run" / "state.pt")["objective"]
    same = [
        torch.equal(state[f"encoder.backbone.module.{n}.weight"], module[n].weight) for n in (0, 1)
    ]
    assert same == [True, False]
    features = []
    for encoder in (None, module):
        export(tmp_path / "run", tmp_path / "b.mwr", encoder=encoder, precision="fp32")
        with Predictor(tmp_path / "b.mwr", "cpu") as model:
            features.append(model.embed(pictures))
    np.testing.assert_allclose(*features, atol=1e-5)


class Counting(nn.Module):
    calls = 0

    def forward(self, images):
        Counting.calls += 1
        return images.mean((2, 3)) * Counting.calls


def test_modules_that_cannot_serve_are_refused_before_training(glasses, tmp_path):
    for encoder, error, cause in [
        (nn.Conv2d(3, 4, 3), InputError, r"shape \(N, F\), not \(1, 4, 14, 14\)"),
        (Counting(), BundleError, "other features than in PyTorch"),
        (nn.Conv2d, InputError, "an nn.Module or an ONNX file"),
    ]:
        with pytest.raises(error, match=cause):
            train(glasses / "few", tmp_path / "run", encoder=encoder, **TINY)
    assert not (tmp_path / "run").exists()
