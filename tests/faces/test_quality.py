import csv
import io
import json
import math

import numpy as np
import onnxruntime
import pytest
from PIL import Image, ImageFilter

from mwr import Predictor
from mwr.faces.looks import Detection
from mwr.faces.quality import TEMPLATE, Tone, doubt, pose_of
from tests.clips import scene, write_clip
from tests.export.packing.photos import faces_file
from tests.export.packing.test_command import outputs
from tests.support import AGES, evaluation, json_lines, mwr, portrait

MISHAPS = {
    None: lambda photo: photo,
    "small": lambda photo: scene((320, 240), (photo.resize((90, 105)), (100, 60))),
    "cut": lambda photo: photo.crop((0, 0, 512, 255)),
    "dark": lambda photo: photo.point(lambda value: value // 5),
    "bright": lambda photo: photo.point(lambda value: value * 2.3),
    "blurred": lambda photo: photo.filter(ImageFilter.GaussianBlur(7)),
    "faded": lambda photo: photo.point(lambda value: value // 6 + 130),
}
BOTH = {"at_least": 18, "probabilities": True}


@pytest.fixture(scope="module")
def ages():
    with Predictor(AGES, "cpu") as model:
        yield model


@pytest.mark.parametrize("word", MISHAPS)
def test_a_poor_picture_has_its_doubt_and_no_chance(ages, made, word):
    photo = np.asarray(MISHAPS[word](portrait(512)))
    found = ages.predict(photo, **BOTH)
    assert (found.doubt, found.unfamiliar) == (word, bool(word))
    packed = outputs(onnxruntime.InferenceSession(faces_file(made)), photo=photo)
    assert packed["unfamiliar"].tolist() == [bool(word)]
    chances = [found.at_least["18"], *found.probabilities, *packed["probabilities"][0]]
    assert set(np.isnan(chances)) == {bool(word)}


def test_a_face_in_profile():
    def doubt_with_the_nose_moved(by):
        points = np.r_[0, 1 + 1j, TEMPLATE + np.eye(5)[2] * by] * 200
        return doubt(pose_of(Detection(points, 0.9, 0), (200, 200)), Tone(120, 0, 40, 1))

    assert list(map(doubt_with_the_nose_moved, (0.08, -0.08, 0.16, -0.16))) == [
        None,
        None,
        "turned",
        "turned",
    ]


def test_a_black_frame_has_no_chance_in_any_form(ages, tmp_path):
    (black := Image.new("RGB", (160, 160))).save(path := tmp_path / "black.png")
    columns = ages.predict_batch([black], aligned=True, columns=True, **BOTH)
    assert columns.doubt.tolist() == ["unusual"] and np.isnan(columns.at_least["18"]).all()
    command = ("predict", AGES, path, "--aligned", "--at-least", 18, "--probabilities", "--format")
    row = json.loads(mwr(*command, "jsonl").stdout, parse_constant=pytest.fail)
    assert (row["at_least"], set(row["probabilities"])) == ({"18": None}, {None})
    (row,) = csv.DictReader(io.StringIO(mwr(*command, "csv").stdout))
    assert (row["at_least_18"], row["probability_30"], list(row)[-1]) == ("", "", "doubt")
    assert "unfamiliar (unusual)" in mwr(*command, "table").stdout


def test_a_track_and_an_evaluation_leave_those_out(ages, tmp_path):
    good = portrait(256)
    dark = good.point(lambda value: value // 4)
    clip = write_clip(tmp_path / "a.mp4", [dark, good, dark, good])
    faces = [each for (each,) in ages.predict_video(clip, at_least=70)]
    assert [each.doubt for each in faces] == ["dark", None, "dark", None]
    for each in faces:
        own = [
            f.at_least["70"]
            for f in faces
            if f.track == each.track and f.time <= each.time and not f.unfamiliar
        ]
        assert each.track_at_least["70"] == pytest.approx(
            np.mean(own or math.nan), abs=0.02, nan_ok=True
        )
    rows = json_lines(mwr("predict", AGES, clip, "--at-least", 70, "--format", "jsonl").stdout)
    assert rows[0]["track_at_least"] == {"70": None}
    good.save(tmp_path / "good.png"), dark.save(tmp_path / "dark.png")
    (tmp_path / "list.csv").write_text("file,age,light\ngood.png,77,on\ndark.png,8,off\n")
    found = evaluation(
        AGES, tmp_path / "list.csv", "--threshold", 18, "--by", "light", "--against", AGES
    )
    assert (found["count"], found["no_chance"]) == (2, 1)
    assert (found["thresholds"]["18"]["above"], found["thresholds"]["18"]["below"]) == (1, 0)
    pytest.importorskip("matplotlib.figure")
    options = "--threshold", 18, "--where", "light=off", "--report", tmp_path / "report"
    assert "no chance" in mwr("eval", AGES, tmp_path / "list.csv", *options).stdout


def test_the_result_says_how_many_faces_there_were(ages):
    two = scene((700, 400), (portrait(300), (0, 0)), (portrait(200), (400, 50)))
    assert [each.faces for each in ages.predict_batch([two, portrait()])] == [2, 1]
