import json
import re
import shutil

import onnx
import onnxruntime
import pytest
import torch

from mwr.bundle.reader import Bundle
from mwr.export.weights import writer
from mwr.files import digest
from tests.support import ROOT, mwr, refusal, start, wait_until


def test_the_authors_files_get_utks_groups_and_their_codes_settings(six, authors):
    said = six.with_suffix(".txt").read_text()
    assert "using UTK's groups, 21-28,24-33,29-40,34-49,41-60" in said
    assert "fp32, batch 12: 12 of 12 final ranks are equal" in said
    manifest = Bundle(six).manifest
    assert (manifest.method.global_steps, manifest.method.local_steps) == (11, 10)
    assert manifest.preprocessing.std == manifest.preprocessing.mean
    rows = (authors / "references.csv").read_text().splitlines()
    for window in manifest.method.regressors[3].windows:
        name, rank = rows[window.lower_reference.row - 1].split(",")
        assert (digest(authors / name), int(rank)) == (window.lower_reference.file, window.lower)


def test_a_bundle_holds_whole_batches_and_no_path(bundle, six, glasses):
    for path in (*bundle.iterdir(), *six.iterdir()):
        assert not any(str(place).encode() in path.read_bytes() for place in (glasses.parent, ROOT))
        if path.suffix == ".onnx":
            model = onnx.load(path)
            onnx.checker.check_model(model, full_check=True)
            assert model.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "batch"
            assert {node.domain for node in model.graph.node} == {""}


@pytest.mark.parametrize(
    ("form", "slow"), [("int8-cpu", "Conv"), ("fp16", "Max"), ("fp32", "Relu")]
)
def test_onnx_runtime_fuses_the_convolutions(bundle, tmp_path, form, slow):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    options.log_severity_level = 4
    path = bundle / f"encoder-global.{form}.onnx"
    onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    kinds = {node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node}
    assert not kinds & {slow, "Relu", "BatchNormalization"}


def test_exactly_what_was_asked_for_replaces_an_old_bundle(trained, copy):
    options = ("--precision", "fp16", "--max-references", 50, "--gamma", "random")
    mwr("export", trained, "--out", copy, *options)
    about = json.loads(mwr("info", copy, "--format", "json").stdout)["bundle"]
    assert (about["precisions"], about["references"]) == (["fp16"], 50)
    assert not list(copy.glob("*fp32*")) and not list(copy.glob("*int8*"))


def test_a_bundle_whose_ranks_move_is_not_written(trained, tmp_path, monkeypatch):
    """Other ranks for the references leave every rho right, and move the walks."""

    def reversed_ranks(self, arrays=writer.Writer._arrays):
        found = arrays(self)
        return found | {"ranks": 9 - found["ranks"]}

    run = shutil.copytree(trained, tmp_path / "run")
    description = json.loads((run / "run.json").read_text())
    description["task"] |= {"global_steps": 1, "local_steps": 1}
    (run / "run.json").write_text(json.dumps(description))
    monkeypatch.setattr(writer.Writer, "_arrays", reversed_ranks)
    said = refusal("export", run, "--out", tmp_path / "b.mwr", "--precision", "fp32")
    assert float(re.search(r"rho differs by (\S+)", said)[1]) < 1e-3
    assert float(re.search(r"ranks moved by (\S+)", said)[1]) > 0.2
    assert not (tmp_path / "b.mwr").exists()


def test_an_interrupted_export_leaves_nothing(trained, tmp_path):
    process = start("export", trained, "--out", tmp_path / "b.mwr")
    wait_until(lambda: list(tmp_path.glob(".*.partial")), process)
    process.terminate()
    assert process.wait() != 0
    assert not [path for path in tmp_path.iterdir() if "b.mwr" in path.name]


def test_nothing_of_the_users_is_replaced(trained, copy, tmp_path):
    (copy / "notes.txt").write_text("mine")
    assert "also holds notes.txt" in refusal("export", trained, "--out", copy)
    for other in (tmp_path, copy / "notes.txt"):
        assert "something other than a bundle" in refusal("export", trained, "--out", other)
    assert (copy / "notes.txt").read_text() == "mine"


def test_intervals_need_enough_unseen_images(trained, glasses, tmp_path):
    command = ("export", trained, "--out", tmp_path / "b.mwr", "--intervals")
    assert "also references" in refusal(*command, glasses / "train")
    assert "need 200 images" in refusal(*command, glasses / "held", "--coverage", 0.99)


@pytest.mark.parametrize(
    ("ages", "options", "cause"),
    [
        (range(21, 50), (), "give --groups"),
        (range(21, 61), ("--groups", "21-40,30-60"), "2 groups for 5"),
        ((21, 60), (), "too thin"),
        ((21, 99), (), "row 3: the image"),
    ],
)
def test_unusable_references(authors, tmp_path, ages, options, cause):
    (tmp_path / "list.csv").write_text("filename,age\n" + "".join(f"{a}-0.png,{a}\n" for a in ages))
    sources = (authors / "global.pth", "--local", authors / "local.pth", "--images", authors)
    lists = ("--references", tmp_path / "list.csv", "--out", tmp_path / "b.mwr")
    assert cause in refusal("export", *sources, *lists, *options)


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_a_gpu_that_is_not_there(trained, bundle, pictures, tmp_path):
    assert "--device cpu" in refusal("export", trained, "--out", tmp_path / "b", "--device", "cuda")
    assert "no usable GPU" in refusal("predict", bundle, pictures[0], "--device", "cuda")


def test_file_names_are_kept_only_when_asked(trained, bundle, tmp_path):
    def names(path):
        arrays = (found := Bundle(path)).arrays(found.manifest.variants[0])
        return (path / "manifest.json").read_text() + " ".join(arrays["files"])

    mwr("export", trained, "--out", tmp_path / "b", "--precision", "fp32", "--reference-names")
    assert ".png" not in names(bundle) and ".png" in names(tmp_path / "b")
