"""The committed model. It also stands for every bundle of format 1."""

import pytest

from mwr.data.labels import read_list
from tests.export.test_packing import ranks_of_both
from tests.support import DATA, DETECTOR, STARTER, UTK, evaluation, mwr, needs_data

pytestmark = [pytest.mark.slow, needs_data]


def test_its_error_and_its_intervals():
    scores = evaluation(STARTER, UTK / "all-ages-test.csv")
    assert scores["mae"] <= 5.0
    assert 88 <= scores["coverage"] <= 92


@pytest.fixture(scope="module")
def unaligned():
    return evaluation(STARTER, DATA / "fgnet" / "labels.csv", "--faces", "--detector", DETECTOR)


def test_faces_are_found_in_unaligned_photos(unaligned):
    assert unaligned["count"] >= 0.98 * (unaligned["count"] + unaligned["no_face"])


@pytest.mark.xfail(
    strict=True, raises=AssertionError, reason="the model misses this target: see models/README.md"
)
def test_its_error_on_unaligned_photos(unaligned):
    assert unaligned["mae"] <= 4.5


def test_the_packed_file(tmp_path):
    paths = [sample.path for sample in read_list(UTK / "all-ages-test.csv")[::4][:1000]]
    mwr("pack", STARTER, "--to", "onnx", "--out", tmp_path / "ages.onnx")
    ranks, _, expected = ranks_of_both(STARTER, tmp_path / "ages.onnx", paths)
    assert sum(ranks == [each.rank for each in expected]) >= 990
