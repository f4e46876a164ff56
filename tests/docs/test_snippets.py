"""Every command and snippet of the README and the manual, as a reader would run it.

Each page gets a copy of the repository, with small stand-ins for the files that it names. Its
blocks run there in order.
"""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from matplotlib.cbook import get_sample_data
from PIL import Image

from tests.docs.test_pages import PAGES, text_of
from tests.support import ROOT, run, write_video
from tests.train.test_initial_weights import pooling_graph

SHELL = r"""
set -euo pipefail
# The options that come last win. Training is cut short.
mwr() {
    local more=()
    [[ $1 == train ]] && more=(--epochs 1)
    [[ $* == *--frozen* ]] && more+=(--backbone mini)
    [[ $1 == bench ]] && more=(--seconds 0.1 --no-compile)
    [[ $1 == serve ]] && exec mwr "$@"
    command mwr "$@" "${more[@]}"
}
# These would change the environment of the tests, repeat them, or never end.
pip() { command pip "$@" --dry-run --quiet; }
make() { command make -n "$@"; }
"""
# A Ray cluster that keeps to this machine.
ON_RAY = """
from mwr.batch.ray_connection import connect
with connect("local"):
    exec({!r})
"""


def blocks(page):
    """The reference holds signatures, and no programs."""
    found = re.findall(r"(?ms)^```(\w*)\n(.*?)^```", text_of(page))
    assert {language for language, _ in found} <= {"sh", "python", "csv", "text", "js"}
    return [each for each in found if each[0] in ("sh", "python") and page.name != "api.md"]


def runnable(page):
    return [each for each in blocks(page) if not each[1].startswith("# Needs ")]


def test_only_hardware_excuses_a_block():
    excuses = [code for page in PAGES for _, code in set(blocks(page)) - set(runnable(page))]
    assert excuses
    for code in excuses:
        assert re.search("GPU|Jetson|Triton|cameras|idle machine", code.splitlines()[0]), code


@pytest.fixture(scope="module")
def readers_files(tmp_path_factory, glasses, authors):
    folder = tmp_path_factory.mktemp("reader")
    listed = run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).stdout
    for name in filter(lambda name: (ROOT / name).exists(), listed.splitlines()):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    (folder / ".git").symlink_to(ROOT / ".git")
    (folder / ".venv").mkdir()
    (folder / ".venv" / "bin").symlink_to(Path(sys.executable).parent)
    for installed in ("models", "runtime", "demo", "dev"):
        (folder / ".venv" / installed).touch()

    photo = Image.open(get_sample_data("grace_hopper.jpg"))
    photo.save(folder / "photo.jpg")
    photo.crop((150, 110, 380, 340)).save(folder / "face.jpg")
    write_video(folder / "clip.avi", [folder / "photo.jpg"] * 3)
    shutil.copytree(glasses / "few" / "4", folder / "crops")
    shutil.copytree(authors, folder / "photos", ignore=shutil.ignore_patterns("*.pth", "*.csv"))
    shutil.copy(folder / "face.jpg", folder / "photos")
    for name in ("global.pth", "local.pth", "references.csv"):
        shutil.copy(authors / name, folder)

    for age in range(21, 61):
        photo.crop((age, age, 450, 450)).save(folder / f"own-{age}.jpg")
    ages = "".join(f"own-{age}.jpg,{age}\n" for age in range(21, 61))
    (folder / "own.csv").write_text("filename,age\n" + ages)
    visitors = "photo.jpg,78,f\nface.jpg,17,f\n"
    (folder / "visitors.csv").write_text("filename,age,sex\n" + visitors)
    pooling_graph(folder / "encoder.onnx")
    for images, names in {
        glasses / "train": ["train.csv"],
        glasses / "few": ["UTK_train_coral.csv"],
        glasses / "held": ["held-out.csv"],
        glasses / "test": ["test.csv", "UTK_test_coral.csv", "knees-test.csv"],
    }.items():
        rows = [f"{path},{path.parent.name},f,other\n" for path in sorted(images.glob("*/*.png"))]
        for name in names:
            (folder / name).write_text("filename,age,sex,ethnicity\n" + "".join(rows))
    return folder


@pytest.mark.slow
@pytest.mark.usefixtures("completed_once")
@pytest.mark.parametrize("page", [*filter(runnable, PAGES)], ids=lambda p: str(p.relative_to(ROOT)))
def test_the_blocks_of_a_page_run(page, readers_files, glasses, trained, bundle, tmp_path):
    folder, found = tmp_path / "clone", runnable(page)
    shutil.copytree(readers_files, folder, symlinks=True)
    # What a reader has from other pages, unless this one makes it.
    bundles = dict.fromkeys(("ages.mwr", "old.mwr", "knees.mwr"), bundle)
    for name, source in {"run": trained, **bundles, "mwr-demo": glasses}.items():
        if not any(f"--out {name}" in code for _, code in found):
            shutil.copytree(source, folder / name)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for language, code in found:
        if language == "sh":
            command = ("bash", "-c", SHELL + code)
        else:
            command = (sys.executable, "-c", ON_RAY.format(code) if "import ray" in code else code)
        run(*command, cwd=folder, env=os.environ | {"PATH": path})
