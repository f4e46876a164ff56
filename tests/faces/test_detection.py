import numpy as np
import pytest
from PIL import Image

from mwr import InputError, Predictor
from mwr.faces.detection import FaceFinder
from tests.support import DETECTOR, UTK, json_lines, mwr, needs_data


@pytest.fixture
def party(tmp_path):
    image, faces = Image.new("RGB", (900, 500), "grey"), sorted((UTK / "utk").glob("30_*"))
    image.paste(Image.open(faces[0]).resize((120, 120)), (80, 100))
    image.paste(Image.open(faces[1]).resize((260, 260)), (500, 150))
    image.save(tmp_path / "party.png")
    return tmp_path / "party.png"


@needs_data
def test_every_face_is_found_once_the_largest_first(bundle, party):
    with Predictor(bundle, "cpu", detector=DETECTOR) as model:
        centres = [
            (x + w / 2, y + h / 2) for x, y, w, h in (p.box for p in model.predict_faces(party))
        ]
        assert centres == [pytest.approx((630, 280), abs=35), pytest.approx((140, 160), abs=25)]
        assert len(model.predict_faces(min((UTK / "utk").glob("30_*")))) == 1
        assert model.predict_faces(np.zeros((1, 3000, 3), np.uint8)) == []


@needs_data
@pytest.mark.parametrize("size", [(4000, 3000), (1080, 1920), (8000, 1000)])
def test_a_large_photo_is_searched_at_a_bounded_size(bundle, size, monkeypatch):
    image, faces = Image.new("RGB", size, "grey"), sorted((UTK / "utk").glob("30_*"))
    corners = [(20 + 200 * column, 20 + 200 * row) for column in range(5) for row in range(4)]
    for corner, face in zip(corners, faces, strict=False):
        image.paste(Image.open(face).resize((100, 100)), corner)
    searched, detect = [], FaceFinder._detect

    def watched(finder, small, *others):
        searched.append(small.width * small.height)
        return detect(finder, small, *others)

    monkeypatch.setattr(FaceFinder, "_detect", watched)
    with Predictor(bundle, "cpu", detector=DETECTOR) as model:
        boxes = [each.box for each in model.predict_faces(image)]
    centres = [(x + w / 2, y + h / 2) for x, y, w, h in boxes]
    hits = [pytest.approx((x + 50, y + 50), abs=20) in centres for x, y in corners]
    assert sum(hits) == len(boxes) >= 18
    assert max(searched) < 800_000


@needs_data
def test_rows_and_drawings(bundle, party, pictures, tmp_path):
    options = ("--faces", "--detector", DETECTOR, "--format", "jsonl", "--draw", tmp_path / "drawn")
    rows = json_lines(mwr("predict", bundle, party, pictures[0], party, *options).stdout)
    assert [(row["faces"], row.get("face")) for row in rows[:3]] == [(2, 0), (2, 1), (0, None)]
    names = {path.name for path in (tmp_path / "drawn").iterdir()}
    assert names == {"party.jpg", "party-2.jpg", "0.jpg"}
    x, y, _, height = rows[0]["box"]
    red, green, _ = Image.open(tmp_path / "drawn" / "party.jpg").getpixel((x + 1, y + height // 2))
    assert green > red + 80


@needs_data
def test_the_detector_prints_nothing(capfd):
    FaceFinder(DETECTOR)
    assert capfd.readouterr() == ("", "")


def test_a_foreign_detector(pictures):
    with pytest.raises(InputError, match="not a YuNet model"):
        FaceFinder(pictures[0])
