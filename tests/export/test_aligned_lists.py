"""Exports of a model of faces, from lists in which some photos show none."""

import shutil

import pytest
from PIL import Image

from mwr import Predictor
from tests.conftest import SMALL
from tests.support import DETECTOR, UTK, mwr, needs_data, refusal

pytestmark = needs_data
FACES = ("--detector", DETECTOR)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faces")
    for age in (5, 20, 30, 70):
        (folder / "data" / str(age)).mkdir(parents=True)
        for path in sorted((UTK / "utk").glob(f"{age}_*"))[:3]:
            shutil.copy(path, folder / "data" / str(age))
    mwr("train", folder / "data", "--out", folder / "run", *SMALL, "--epochs", 1, "--faces", *FACES)
    return folder


def blanks(folder, count):
    for shade in range(count):
        Image.new("L", (99, 99), shade).save(folder / f"blank{shade}.png")


def reference_ranks(folder, references, *options):
    out = references.with_suffix(".mwr")
    command = ("export", folder / "run", "--references", references, "--precision", "fp32")
    said = mwr(*command, *FACES, *options, "--out", out).stderr
    with Predictor(out, "cpu") as model:
        return sorted(set(model.backend.arrays["ranks"].tolist())), said


@pytest.mark.parametrize(("age", "left"), [(5, [20, 30, 70]), (70, [5, 20, 30])])
def test_an_end_of_the_range_with_no_face(folder, tmp_path, age, left):
    data = shutil.copytree(folder / "data", tmp_path / "data")
    for path in list((data / str(age)).iterdir()):
        path.unlink()
    blanks(data / str(age), 1)
    ranks, said = reference_ranks(folder, data)
    assert ranks == left and f"ranks run from {left[0]} to {left[-1]}" in said


def test_a_sample_of_references_is_drawn_from_those_with_a_face(folder, tmp_path):
    data = shutil.copytree(folder / "data", tmp_path / "data")
    blanks(data / "70", 30)
    assert reference_ranks(folder, data, "--max-references", 4)[0] == [5, 20, 30, 70]


def test_too_few_faces_for_intervals_is_given_its_cause(folder, tmp_path):
    data = shutil.copytree(folder / "data", tmp_path / "data")
    blanks(data / "30", 10)
    said = refusal("export", folder / "run", "--intervals", data, *FACES, "--out", tmp_path / "b")
    assert "12 with a face, and 10 with none" in said and "--coverage 0.83" in said
