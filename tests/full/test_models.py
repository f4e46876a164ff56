"""The committed models."""

import pytest

from mwr import Predictor
from mwr.bundle.reader import Bundle
from mwr.data.lists.samples import read_list, write_list
from mwr.runtime import build
from mwr.runtime.backends.cuda.faces.plan import FacePlan
from tests.export.packing.test_command import ranks_of_both
from tests.full.halves import HARMS, chances_and_poor_pictures
from tests.support import AGES, DATA, DETECTOR, ROOT, UTK, evaluation, mwr, needs_data

pytestmark = [pytest.mark.slow, needs_data]
VALID = DATA / "appa-real" / "valid.csv"


def test_ages_on_both_data_sets():
    real = evaluation("ages", VALID, "--aligned")
    assert real["mae"] <= 5.52 and abs(real["bias"]) <= 2 and real["coverage"] >= 87
    assert evaluation("ages", UTK / "all-ages-test.csv", "--aligned")["mae"] <= 4.8


def test_the_chances_of_ages_hold_also_for_poor_pictures():
    with Predictor(AGES, "cpu") as model:
        samples = read_list(VALID)
        features = model.embed([each.path for each in samples], aligned=True)
        found = chances_and_poor_pictures(model, samples, features)
    assert found["brier"] <= 0.07 and found["calibration_error"] <= 0.03
    assert all(86 <= each <= 94 for each in found["thirds"]) and found["several_crossings"] <= 5
    assert all(found[harm]["either"] >= 85 for harm in HARMS)


def test_ages_large_is_small_here_and_whole_when_exported(completed_once, tmp_path):
    thin, out = ROOT / "models" / "ages-large.thin", tmp_path / "large.mwr"
    assert sum(each.stat().st_size for each in thin.iterdir()) < 15e6
    mwr("export", "ages-large", "--out", out)
    assert Bundle(out).manifest.precisions == ["fp32", "fp16", "int8"]
    write_list(tmp_path / "some.csv", read_list(VALID)[::10])
    scores = evaluation(out, tmp_path / "some.csv", "--aligned")
    assert scores["mae"] < 4.5 and scores["coverage"] >= 84


def test_ages_large_packs_in_int8(completed_once, tmp_path):
    mwr("pack", "ages-large", "--faces", "--precision", "int8", "--out", tmp_path / "large.onnx")
    assert (tmp_path / "large.onnx").stat().st_size < 150e6


def test_tensorrt_builds_ages_large(completed_once):
    pytest.importorskip("tensorrt_rtx")
    assert build("ages-large", precision="fp16", max_batch=1).new == 2 + len(FacePlan(224).graphs)


def test_faces_are_found_in_unaligned_photos():
    unaligned = evaluation("ages", DATA / "fgnet" / "labels.csv", "--faces")
    assert (unaligned["no_face"], unaligned["detector"]) == (0, DETECTOR.name)


def test_the_packed_file(tmp_path):
    paths = [sample.path for sample in read_list(UTK / "all-ages-test.csv")[::4][:1000]]
    mwr("pack", AGES, "--to", "onnx", "--out", tmp_path / "ages.onnx")
    ranks, _, expected = ranks_of_both(AGES, tmp_path / "ages.onnx", paths)
    assert sum(ranks == [each.rank for each in expected]) >= 990
