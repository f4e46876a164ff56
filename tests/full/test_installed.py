"""The distribution, outside the checkout and with no PyTorch."""

import json
import subprocess
import zipfile

import pytest

from tests.full.conftest import environment
from tests.support import ROOT, STARTER, json_lines, run

pytestmark = pytest.mark.slow


def test_the_wheel_is_typed(wheel):
    assert {"mwr/py.typed", "mwr/__init__.pyi"} <= set(zipfile.ZipFile(wheel).namelist())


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
def test_an_install_from_a_git_url(pictures, tmp_path):
    url = ROOT.as_uri().replace("file://", "file://localhost")  # Older pips need a host.
    programs = environment(tmp_path / "venv", f"mwr-deploy[cpu] @ git+{url}")
    lines = run(
        programs / "mwr", "predict", STARTER, pictures[0], "--format", "jsonl", cwd=tmp_path
    )
    assert 1 <= json_lines(lines.stdout)[0]["rank"] <= 116
