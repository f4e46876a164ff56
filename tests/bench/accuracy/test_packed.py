"""`mwr eval` on what is shipped."""

import pytest

from tests.clips import scene
from tests.export.packing.photos import faces_file, fixed_file
from tests.scales import LITRES, on_scale
from tests.support import AGES, evaluation, listed, mwr, portrait, refusal

ORT = ("--device", "cpu", "--backend", "onnxruntime")


@pytest.mark.parametrize("form", [(), ("--resize",)], ids=str)
def test_a_file_of_pictures_scores_as_its_bundle(bundle, glasses, tmp_path, form):
    litres = on_scale(bundle, tmp_path, "litres")
    labels = listed(tmp_path / "a.csv", glasses / "test", lambda e: LITRES[int(e.parent.name)])
    mwr("pack", litres, *form, "--out", file := tmp_path / "a.onnx")
    asked = (labels, "--threshold", LITRES[5])
    ours, theirs = evaluation(file, *asked), evaluation(litres, *asked, "--precision", "fp32")
    for key in ("count", "mae", "accuracy", "coverage", "no_chance"):
        assert ours[key] == pytest.approx(theirs[key], rel=0.05)
    briers = [next(iter(each["thresholds"].values()))["brier"] for each in (ours, theirs)]
    assert briers[0] == pytest.approx(briers[1], abs=0.002)
    assert list(ours["stages"]) == ["packed"] and "converged" not in ours
    assert "packed" in mwr("eval", file, labels, "--against", litres).stdout


@pytest.mark.parametrize("packed", [faces_file, fixed_file])
def test_a_file_of_faces_counts_those_with_no_face_or_no_chance_apart(made, tmp_path, packed):
    photos = portrait(), portrait(800), portrait().point(lambda level: level // 5), scene((99, 99))
    for number, photo in enumerate(photos):
        photo.save(tmp_path / f"{number}.png")
    (labels := tmp_path / "a.csv").write_text("file,age\n0.png,70\n1.png,70\n2.png,9\n3.png,9\n")
    ours = evaluation(packed(made), labels, "--threshold", 18)
    theirs = evaluation(AGES, labels, "--threshold", 18, *ORT)
    assert (ours["count"], ours["no_face"], ours["no_chance"]) == (3, 1, 1)
    assert ours["mae"] == pytest.approx(theirs["mae"], abs=2)
    assert "runs as it is" in refusal("eval", packed(made), labels, "--precision", "int8")
    assert "leave out --aligned" in refusal("eval", packed(made), labels, "--aligned")
    assert "--report" in refusal("eval", packed(made), labels, "--report", tmp_path / "report")
    assert "neither a bundle's folder nor" in refusal("eval", labels, labels)
