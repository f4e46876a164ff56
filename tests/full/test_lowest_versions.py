"""The runtime's tests, on the oldest release of each dependency that pyproject.toml allows."""

import sys

import pytest

from tests.support import ROOT, run

pytestmark = pytest.mark.slow

TESTS = ("method", "data", "bundle", "faces", "batch", "cli", "runtime/test_predictor.py")
TOOLS = ("filelock", "hypothesis", "psutil", "pytest")


def test_the_lower_bounds_are_true(bundle, six, aged, tmp_path):
    uv, python = (sys.executable, "-m", "uv"), tmp_path / "bin" / "python"
    run(*uv, "venv", "--python", sys.executable, tmp_path)
    install = (*uv, "pip", "install", "--python", python)
    oldest = ("--resolution", "lowest-direct", "--only-binary", ":all:")
    extras = ("--extra=cpu", "--extra=heic", "--extra=ray")
    run(*install, *oldest, *extras, "--requirements", ROOT / "pyproject.toml")
    run(*install, *TOOLS)
    assert run(python, "-c", "import cv2; print(cv2.__version__)").stdout.startswith("4.9.")
    tests = [f"tests/{name}" for name in TESTS]
    run(python, "-m", "pytest", "--made", bundle.parent, "-p", "no:cacheprovider", *tests, cwd=ROOT)
