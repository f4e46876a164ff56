"""The committed models. utkface-mobilenet also stands for every bundle of format 1."""

import pytest

from mwr.data.labels import read_list
from tests.export.test_packing import ranks_of_both
from tests.support import DATA, DETECTOR, STARTER, UTK, evaluation, mwr, needs_data

pytestmark = [pytest.mark.slow, needs_data]


def test_its_error_and_its_intervals():
    scores = evaluation(STARTER, UTK / "all-ages-test.csv")
    assert scores["mae"] <= 5.0
    assert 88 <= scores["coverage"] <= 92


def test_ages_on_both_data_sets():
    real = evaluation("ages", DATA / "appa-real" / "valid.csv")
    assert real["mae"] <= 5.6 and abs(real["bias"]) <= 2 and real["coverage"] >= 87
    assert evaluation("ages", UTK / "all-ages-test.csv")["mae"] <= 4.8


def test_faces_are_found_in_unaligned_photos():
    unaligned = evaluation("ages", DATA / "fgnet" / "labels.csv", "--faces")
    assert (unaligned["no_face"], unaligned["detector"]) == (0, DETECTOR.name)


@pytest.mark.parametrize("bundle", [STARTER, "ages"], ids=["format 1", "ages"])
def test_the_packed_file(bundle, tmp_path):
    paths = [sample.path for sample in read_list(UTK / "all-ages-test.csv")[::4][:1000]]
    mwr("pack", bundle, "--to", "onnx", "--out", tmp_path / "ages.onnx")
    ranks, _, expected = ranks_of_both(bundle, tmp_path / "ages.onnx", paths)
    assert sum(ranks == [each.rank for each in expected]) >= 990
