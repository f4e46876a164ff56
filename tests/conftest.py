import numpy as np
import pytest
from hypothesis import settings

from mwr import Predictor
from mwr.demo.glasses import glass, write_glasses
from tests.support import mwr

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SMALL = ("--backbone", "mini", "--size", 32, "--features", 16, "--hidden", 32, "--device", "cpu")


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def glasses(tmp_path_factory):
    folder = tmp_path_factory.mktemp("glasses")
    for seed, (name, each) in enumerate({"train": 24, "held": 10, "test": 4, "few": 3}.items()):
        write_glasses(folder / name, each, seed)
    return folder


@pytest.fixture(scope="session")
def pictures(glasses):
    return sorted((glasses / "test").glob("*/*.png"))


@pytest.fixture(scope="session")
def trained(glasses, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained") / "run"
    rates = ("--rate", 3e-3, "--head-rate", 2e-3)
    mwr("train", glasses / "train", "--out", folder, *SMALL, "--epochs", 10, *rates)
    return folder


@pytest.fixture(scope="session")
def bundle(trained, glasses):
    """One shared encoder, in every precision, with intervals."""
    out = trained.parent / "glasses.mwr"
    precisions = ("--precision", "fp32", "--precision", "fp16", "--precision", "int8")
    mwr("export", trained, "--out", out, *precisions, "--intervals", glasses / "held")
    return out


@pytest.fixture(scope="session")
def model(bundle):
    with Predictor(bundle, "cpu", precision="fp32", max_batch=16) as opened:
        yield opened


@pytest.fixture(scope="session")
def authors(tmp_path_factory):
    """Narrow checkpoints in the authors' format, and references of ranks 21 to 60."""
    from tests.checkpoints import write_checkpoints

    folder, rng, rows = tmp_path_factory.mktemp("authors"), np.random.default_rng(0), []
    write_checkpoints(folder)
    for age in range(21, 61):
        for copy in range(2):
            picture = glass((age - 21) // 4, rng).point(lambda v, age=age: v * age // 60)
            picture.save(folder / f"{age}-{copy}.png")
            rows.append(f"{age}-{copy}.png,{age}\n")
    (folder / "references.csv").write_text("filename,age\n" + "".join(rows))
    return folder


@pytest.fixture(scope="session")
def authors_export(authors):
    sources = ("--local", authors / "local.pth", "--references", authors / "references.csv")
    return mwr("export", authors / "global.pth", *sources, "--out", authors / "six.mwr")


@pytest.fixture(scope="session")
def six(authors, authors_export):
    """An encoder for each of six regressors."""
    return authors / "six.mwr"


@pytest.fixture(scope="session")
def aged(authors):
    return sorted(authors.glob("*-0.png"))
