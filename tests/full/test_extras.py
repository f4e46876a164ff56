"""The extras resolve where they should. Nothing is installed."""

import os
import re
import sys

import pytest

from tests.support import ROOT, run

pytestmark = pytest.mark.slow

CUDA_12 = "gpu-cu12 train-cu12 tensorrt-rtx-cu12"


@pytest.mark.parametrize(
    ("python", "extras", "cuda"),
    [
        ("3.10", "gpu train", "12"),
        ("3.11", "gpu train tensorrt-rtx", "13"),
        ("3.10", CUDA_12, "12"),
        ("3.12", CUDA_12, "12"),
    ],
)
def test_one_cudnn_and_one_cuda(python, extras, cuda):
    command = (sys.executable, "-m", "uv", "pip", "compile", "--no-annotate", "--no-header")
    machine = ("--python-version", python, "--python-platform", "x86_64-manylinux_2_34")
    chosen = [f"--extra={name}" for name in extras.split()]
    pins = run(*command, *machine, *chosen, ROOT / "pyproject.toml").stdout
    assert re.findall(r"(?m)^nvidia-cudnn-cu(\d+)=", pins) == [cuda]
    assert set(re.findall(r"-cu(\d\d)\b", pins)) == {cuda}
    assert f"cuda-bindings=={cuda}." in pins


@pytest.mark.parametrize("system", ["aarch64-apple-darwin", "x86_64-pc-windows-msvc"])
def test_the_dev_extra_resolves_on_other_systems(system):
    command = (sys.executable, "-m", "uv", "pip", "compile", "--extra=cpu", "--extra=dev")
    machine = ("--python-version", "3.11", "--python-platform", system)
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}
    pins = run(*command, *machine, ROOT / "pyproject.toml", env=environment).stdout
    assert "pytest==" in pins and ("tensorrt" in pins) == ("windows" in system)
