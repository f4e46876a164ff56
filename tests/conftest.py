import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings
from msgspec import structs

from mwr import Predictor
from mwr.bundle.manifest import write_manifest
from mwr.bundle.reader import Bundle
from mwr.demo.glasses import write_glasses
from tests.support import DATA, mwr

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Pretrained weights are downloaded once, and not for each test.
DOWNLOADS = os.environ.get("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
SMALL = ("--backbone", "mini", "--size", 32, "--features", 16, "--hidden", 32, "--device", "cpu")


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HOME", DOWNLOADS)


def pytest_runtest_setup(item):
    if item.get_closest_marker("needs_data") and not DATA.is_dir():
        pytest.skip("../shared/data is absent")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report, strict = (yield), os.environ.get("CI") and DATA.is_dir()
    if strict and report.skipped and item.get_closest_marker("needs_data"):
        report.outcome, report.longrepr = "failed", f"CI must not skip it: {report.longrepr[-1]}"
    return report


def pytest_addoption(parser):
    parser.addoption("--made", help="Keep the trained fixtures in this folder, or use those there.")


@pytest.fixture(scope="session")
def made(request, tmp_path_factory):
    """`made(name, write)` gives a path that `write` has filled, once for all of xdist's workers."""
    folder = tmp_path_factory.getbasetemp()
    if hasattr(request.config, "workerinput"):
        folder = folder.parent
    folder = Path(request.config.getoption("--made") or folder / "made")
    folder.mkdir(exist_ok=True)

    def made(name, write):
        with FileLock(folder / f"{name}.lock"):
            if not (folder / name).exists():
                write(folder / name)
        return folder / name

    return made


@pytest.fixture
def completed_once(made, tmp_path):
    """The tests that take it share the first use of `ages-large`."""
    (cache := tmp_path / "cache" / "mwr-deploy").mkdir(parents=True)
    (cache / "models").symlink_to(made("models", Path.mkdir))


@pytest.fixture(scope="session")
def glasses(made):
    def write(folder):
        for seed, (name, each) in enumerate({"train": 24, "held": 10, "test": 4, "few": 3}.items()):
            write_glasses(folder / name, each, seed)

    return made("glasses", write)


@pytest.fixture(scope="session")
def pictures(glasses):
    return sorted((glasses / "test").glob("*/*.png"))


@pytest.fixture(scope="session")
def trained(made, glasses):
    """Without the last stage, so that export never leaves out its three local regressors."""
    options = (*SMALL, "--epochs", 10, "--lr", 3e-3, "--head-lr", 2e-3, "--no-refit")
    return made("run", lambda out: mwr("train", glasses / "train", "--out", out, *options))


@pytest.fixture(scope="session")
def bundle(made, trained, glasses):
    """One shared encoder, in every precision, with intervals."""
    precisions = ("--precision", "fp32", "--precision", "fp16", "--precision", "int8")
    options = (*precisions, "--intervals", glasses / "held")

    def write(out):
        """What auto takes must not depend on how fast this machine was."""
        mwr("export", trained, "--out", out, *options)
        manifest = Bundle(out).manifest
        variants = tuple(structs.replace(each, auto=True) for each in manifest.variants)
        write_manifest(out, structs.replace(manifest, variants=variants))

    return made("glasses.mwr", write)


@pytest.fixture
def copy(bundle, tmp_path):
    """A copy of `bundle` that the test may change."""
    return shutil.copytree(bundle, tmp_path / "copy.mwr")


@pytest.fixture(scope="session")
def model(bundle):
    with Predictor(bundle, "cpu", precision="fp32", max_batch=16, threads=2) as opened:
        yield opened


@pytest.fixture(scope="session")
def authors(made):
    """Narrow checkpoints in the authors' format, and references of ranks 21 to 60."""

    def write(folder):
        from tests.checkpoints import write_checkpoints, write_references

        folder.mkdir()
        write_checkpoints(folder)
        write_references(folder)

    return made("authors", write)


@pytest.fixture(scope="session")
def six(made, authors):
    """An encoder for each of six regressors. What export said is in `six.txt` beside it."""

    def write(out):
        sources = ("--local", authors / "local.pth", "--references", authors / "references.csv")
        said = mwr("export", authors / "global.pth", *sources, "--out", out).output
        out.with_suffix(".txt").write_text(said)

    return made("six.mwr", write)


@pytest.fixture(scope="session")
def aged(authors):
    return sorted(authors.glob("*-0.png"))
