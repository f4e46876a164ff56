"""The distribution, outside the checkout and with no PyTorch."""

import json
import os
import re
import shlex
import subprocess
import zipfile

import pytest

from mwr import Predictor
from tests.full.conftest import environment
from tests.support import ROOT, json_lines, portrait, run

pytestmark = pytest.mark.slow


def test_the_wheel_has_its_types_and_its_page_and_no_model(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {"mwr/py.typed", "mwr/__init__.pyi", "mwr/serve/page/index.html"} <= names
    sizes = {each.filename: each.compress_size for each in zipfile.ZipFile(wheel).infolist()}
    for detector in ("faces/yunet_n_dynamic", "faces/detector", "runtime/backends/cuda/faces/look"):
        assert sizes.pop(f"mwr/{detector}.onnx") < 350_000
    assert sum(sizes.values()) < 500_000


def test_the_runtimes_commands(light, bundle, model, glasses, pictures):
    def installed(*arguments):
        return run(light / "mwr", *arguments, cwd=light).stdout

    assert "torch" not in run(light / "pip", "list").stdout
    fp32, as_json = ("--device", "cpu", "--precision", "fp32"), ("--format", "json")
    rows = json_lines(installed("predict", bundle, *pictures, *fp32, "--format", "jsonl"))
    assert [row["rank"] for row in rows] == [each.rank for each in model.predict_batch(pictures)]
    assert json.loads(installed("eval", bundle, glasses / "test", *as_json))["count"] == 40
    assert json.loads(installed("bench", bundle, "--seconds", 0.05, *as_json))["results"]
    assert "onnxruntime on cpu works" in installed("info", bundle)
    assert json.loads(installed("check", bundle, "--seconds", 0.05, *as_json))["agrees"]
    assert "Built 21 engines" in installed("build", bundle, "--max-batch", 4)


@pytest.mark.parametrize("command", ["train", "export", "demo"])
def test_a_missing_extra_is_named_in_one_line(light, tmp_path, command):
    sources = [] if command == "demo" else ["source"]
    done = subprocess.run(
        [light / "mwr", command, *sources, "--out", "out"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode and "mwr-deploy[train]" in done.stderr
    assert len(done.stderr.splitlines()) == 1 and not list(tmp_path.iterdir())


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_the_readmes_install_line_outside_the_clone(tmp_path, monkeypatch):
    run("git", "clone", "--quiet", ROOT, clone := tmp_path / "clone")
    line = re.search(r"(?m)^pip install (.*)", (ROOT / "README.md").read_text())[1]
    monkeypatch.chdir(clone)
    programs = environment(tmp_path / "venv", *shlex.split(line))
    portrait().save(tmp_path / "photo.jpg")
    command = (programs / "mwr", "predict", "ages", "--faces", "photo.jpg", "--format", "jsonl")
    offline = {"cwd": tmp_path, "env": os.environ | {"HF_HUB_OFFLINE": "1"}}
    (row,) = json_lines(run(*command, **offline).stdout)
    with Predictor(ROOT / "models" / "ages.mwr", backend="onnxruntime") as model:
        (face,) = model.predict_faces(tmp_path / "photo.jpg")
    assert (row["rank"], tuple(row["box"])) == (face.rank, face.box)
    code = "import mwr; print(mwr.serve.create_app('ages').url_path_for('page'))"
    assert run(programs / "python", "-c", code, **offline).stdout.startswith("/")

    assert "torch" not in run(programs / "pip", "list").stdout
    first = run(
        programs / "mwr", "predict", "ages-large", "photo.jpg", "--format=jsonl", cwd=tmp_path
    )
    (large,) = json_lines(first.stdout)
    assert "downloads its encoder" in first.stderr and large["box"] == row["box"]
    assert large["interval"][0] <= 77 <= large["interval"][1]  # Her age in the photo.

    run(programs / "pip", "uninstall", "--yes", "mwr-ages")
    said = subprocess.run(command, capture_output=True, text=True, **offline).stderr
    run(programs / "pip", *shlex.split(said.partition("not installed: pip ")[2]))
    assert json_lines(run(*command, **offline).stdout) == [row]
