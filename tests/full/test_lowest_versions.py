"""The runtime's tests, on the oldest release of each dependency that pyproject.toml allows."""

import sys

import pytest

from tests.support import ROOT, run

pytestmark = pytest.mark.slow

TESTS = ("method", "data", "bundle", "faces", "batch", "cli", "runtime/test_predictor.py")
TESTS += ("serve/test_app.py", "serve/test_limits.py")
# These take a minute each, and call no library in a way that the others do not.
LEFT_OUT = "not (killed_worker or cluster_with_a_gpu or animals_get_none)"
TOOLS = ("filelock", "httpx", "hypothesis", "psutil", "pytest")


def test_the_lower_bounds_are_true(bundle, six, aged, tmp_path):
    uv, python = (sys.executable, "-m", "uv"), tmp_path / "venv" / "bin" / "python"
    run(*uv, "venv", "--python", sys.executable, tmp_path / "venv")
    install = (*uv, "pip", "install", "--python", python)
    oldest = ("--resolution", "lowest-direct", "--only-binary", ":all:")
    extras = [f"--extra={name}" for name in ("cpu", "dicom", "heic", "ray", "serve", "video")]
    run(*install, *oldest, *extras, "--requirements", ROOT / "pyproject.toml")
    # The newest pyarrow needs NumPy 2, and does not say so.
    run(*install, *TOOLS, "pyarrow<24", ROOT / "models")
    run(*install, "--no-deps", "matplotlib")  # For its sample photo.
    assert run(python, "-c", "import cv2; print(cv2.__version__)").stdout.startswith("4.9.")
    tests = [f"tests/{name}" for name in TESTS]
    options = (f"--made={bundle.parent}", "-p", "no:cacheprovider", "-k", LEFT_OUT)
    options += ("--ignore=tests/bundle/test_thin.py",)  # It trains its model.
    run(python, "-m", "pytest", *options, *tests, cwd=ROOT)
