"""The runtime's tests, on the oldest release of each dependency that pyproject.toml allows."""

import sys

import pytest

from tests.support import ROOT, run

pytestmark = pytest.mark.slow

TESTS = ("method", "data", "bundle", "faces", "batch", "cli", "runtime/test_predictor.py")
TESTS += ("serve/test_app.py", "serve/test_limits.py")
TOOLS = ("filelock", "httpx", "hypothesis", "psutil", "pytest")


def test_the_lower_bounds_are_true(bundle, six, aged, tmp_path):
    uv, python = (sys.executable, "-m", "uv"), tmp_path / "venv" / "bin" / "python"
    run(*uv, "venv", "--python", sys.executable, tmp_path / "venv")
    install = (*uv, "pip", "install", "--python", python)
    oldest = ("--resolution", "lowest-direct", "--only-binary", ":all:")
    extras = [f"--extra={name}" for name in ("cpu", "heic", "ray", "serve", "video")]
    run(*install, *oldest, *extras, "--requirements", ROOT / "pyproject.toml")
    # The newest pyarrow needs NumPy 2, and does not say so.
    run(*install, *TOOLS, "pyarrow<24", ROOT / "models")
    run(*install, "--no-deps", "matplotlib")  # For its sample photo.
    assert run(python, "-c", "import cv2; print(cv2.__version__)").stdout.startswith("4.9.")
    tests = [f"tests/{name}" for name in TESTS]
    run(
        python,
        "-m",
        "pytest",
        f"--made={bundle.parent}",
        "-p",
        "no:cacheprovider",
        *tests,
        cwd=ROOT,
    )
