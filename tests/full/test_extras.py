"""Each set of GPU extras resolves to one CUDA. Nothing is installed."""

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
