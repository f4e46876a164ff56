"""The committed models."""

import pytest

from mwr.data.labels import read_list
from tests.export.test_packing import ranks_of_both
from tests.support import AGES, DATA, DETECTOR, UTK, evaluation, mwr, needs_data

pytestmark = [pytest.mark.slow, needs_data]


def test_ages_on_both_data_sets():
    real = evaluation("ages", DATA / "appa-real" / "valid.csv")
    assert real["mae"] <= 5.6 and abs(real["bias"]) <= 2 and real["coverage"] >= 87
    assert evaluation("ages", UTK / "all-ages-test.csv")["mae"] <= 4.8


def test_faces_are_found_in_unaligned_photos():
    unaligned = evaluation("ages", DATA / "fgnet" / "labels.csv", "--faces")
    assert (unaligned["no_face"], unaligned["detector"]) == (0, DETECTOR.name)


def test_the_packed_file(tmp_path):
    paths = [sample.path for sample in read_list(UTK / "all-ages-test.csv")[::4][:1000]]
    mwr("pack", AGES, "--to", "onnx", "--out", tmp_path / "ages.onnx")
    ranks, _, expected = ranks_of_both(AGES, tmp_path / "ages.onnx", paths)
    assert sum(ranks == [each.rank for each in expected]) >= 990
