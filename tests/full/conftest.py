import os
import sys

import pytest

from tests.support import DATA, ROOT, UTK, run

OFFICIAL = DATA / "official"


def environment(folder, *requirements):
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin" / "pip", "install", "--quiet", *requirements)
    return folder / "bin"


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "build", "--wheel", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="session")
def light(wheel):
    """The programs of an environment with the wheel and no PyTorch."""
    return environment(wheel.parent / "light", f"{wheel}[cpu,tensorrt-rtx]")


@pytest.fixture(scope="session")
def utk(wheel, tmp_path_factory):
    """The authors' six VGG16 regressors, exported by the wheel with this environment's PyTorch."""
    folder = tmp_path_factory.mktemp("utk")
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder / "site", wheel)
    run(sys.executable, OFFICIAL / "make_checkpoints.py", "ckpt", cwd=folder)
    sources = ("ckpt/global.pth", "--local", "ckpt/local.pth")
    references = ("--references", OFFICIAL / "references.csv", "--images", UTK)
    run(
        *(sys.executable, "-m", "mwr", "export", *sources, *references, "--out", "utk.mwr"),
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(folder / "site")},
    )
    return folder / "utk.mwr"
