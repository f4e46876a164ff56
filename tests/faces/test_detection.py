import math
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import cv2
import numpy as np
import onnx
import pytest
from PIL import Image

from mwr import InputError, Predictor
from mwr.data.images.pictures import Photo
from mwr.faces.detection import FaceFinder
from mwr.faces.detector_graph import detector_graph
from mwr.faces.looks import Look, View
from mwr.faces.options import DETECTOR_GRAPH, YUNET, FaceOptions
from mwr.faces.yunet import YuNet
from mwr.machine import at_most_cores
from tests.clips import scene
from tests.support import AGES, UTK, json_lines, mwr, needs_data, portrait, refusal


def watch_looks(monkeypatch):
    looks, look = [], YuNet.look
    monkeypatch.setattr(YuNet, "look", lambda own, some: looks.extend(some) or look(own, some))
    return looks


@pytest.fixture
def party(tmp_path):
    image, faces = Image.new("RGB", (900, 500), "grey"), sorted((UTK / "utk").glob("30_*"))
    image.paste(Image.open(faces[0]).resize((120, 120)), (80, 100))
    image.paste(Image.open(faces[1]).resize((260, 260)), (500, 150))
    image.save(tmp_path / "party.png")
    return tmp_path / "party.png"


@needs_data
def test_every_face_is_found_once_the_largest_first(bundle, party):
    with Predictor(bundle, "cpu") as model:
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
    looks = watch_looks(monkeypatch)
    with Predictor(bundle, "cpu") as model:
        boxes = [each.box for each in model.predict_faces(image)]
    centres = [(x + w / 2, y + h / 2) for x, y, w, h in boxes]
    hits = [pytest.approx((x + 50, y + 50), abs=20) in centres for x, y in corners]
    assert sum(hits) == len(boxes) >= 18
    assert max(math.prod(each.size) for each in looks) < 800_000


@needs_data
def test_rows_and_drawings(bundle, party, pictures, tmp_path):
    options = ("--faces", "--format", "jsonl", "--draw", tmp_path / "drawn")
    rows = json_lines(mwr("predict", bundle, party, pictures[0], party, *options).stdout)
    assert [(row["faces"], row.get("face")) for row in rows[:3]] == [(2, 0), (2, 1), (0, None)]
    names = {path.name for path in (tmp_path / "drawn").iterdir()}
    assert names == {"party.jpg", "party-2.jpg", "0.jpg"}
    x, y, _, height = rows[0]["box"]
    red, _, blue = Image.open(tmp_path / "drawn" / "party.jpg").getpixel((x + 1, y + height // 2))
    assert rows[0]["unfamiliar"] and red > blue + 80


def test_the_detector_prints_nothing(capfd):
    FaceFinder()
    assert capfd.readouterr() == ("", "")


def test_a_foreign_detector(pictures):
    with pytest.raises(InputError, match="not a YuNet model"):
        FaceFinder(FaceOptions(detector=pictures[0]))


@pytest.fixture(scope="module")
def starter():
    with Predictor(AGES, "cpu") as model:
        yield model


@pytest.mark.parametrize("turn", [1, 2, 3])
def test_a_turned_photo_has_the_upright_ones_crop_and_a_box_in_its_own_pixels(starter, turn):
    pixels = np.asarray(portrait())
    (upright,), (turned,) = (starter.predict_faces(np.rot90(pixels, k)) for k in (0, turn))
    one, other = (starter.cropper(True)(np.rot90(pixels, k))[0].pixels for k in (0, turn))
    assert np.abs(one.astype(int) - other).mean() < 1 and turned.score > 0.9
    x, y, width, height = upright.box
    mask = np.zeros(pixels.shape[:2])
    mask[y : y + height, x : x + width] = 1
    rows, columns = np.rot90(mask, turn).nonzero()
    expected = columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1
    assert turned.box == pytest.approx(expected, abs=3)


def test_a_sure_face_gets_no_second_look(starter, monkeypatch):
    looks = watch_looks(monkeypatch)
    assert starter.predict_faces(portrait())[0].score >= 0.92 and [e.turn for e in looks] == [0, 0]


def test_the_least_score_and_size(bundle, tmp_path):
    photo = Image.new("RGB", (420, 300), "grey")
    photo.paste(portrait())
    photo.paste(portrait(70), (300, 100))
    photo.save(tmp_path / "two.png")
    command = ("predict", bundle, tmp_path / "two.png", "--faces")

    def boxes(*options):
        rows = json_lines(mwr(*command, "--format", "jsonl", *options).stdout)
        return {row["score"]: row["box"] for row in rows if row["faces"]}

    both = boxes()
    assert len(both) == 2 and list(boxes("--min-face", 50).values()) == list(both.values())[:1]
    assert list(boxes("--min-score", sum(both) / 2)) == [max(both)]
    assert "from 0.1 to 1" in refusal(*command, "--min-score", 60)
    assert "at least 0" in refusal(*command, "--min-face", -1)


def test_a_thorough_search_finds_small_faces_once_also_on_a_tiles_edge(bundle):
    photo, face = Image.new("RGB", (4000, 900), "grey"), portrait(60)
    # The first tile ends at 1,024 and 768, and the next ones begin at 896 and 640.
    corners = [(994, 100), (866, 300), (2000, 738), (930, 660), (3940, 0)]
    for corner in corners:
        photo.paste(face, corner)
    with Predictor(bundle, "cpu", thorough=True) as model:
        found = sorted(each.box[:2] for each in model.predict_faces(photo))
    assert found == [pytest.approx((x + 20, y + 13), abs=6) for x, y in sorted(corners)]


@pytest.mark.parametrize("size", [(4000, 3000), (2160, 3840), (2400, 1700), (9001, 701)])
def test_small_faces_are_found_beside_a_large_one(starter, size):
    large, small = portrait(1000).crop((250, 150, 800, 750)), portrait(96)  # A face of 32 pixels.
    corners = [(n * (size[0] - 700) // 5 + 600, n * (size[1] - 120) // 5) for n in range(6)]
    found = starter.predict_faces(scene(size, (large, (0, 0)), *((small, at) for at in corners)))
    assert sorted(each.box[:2] for each in found[1:]) == [
        pytest.approx((x + 33, y + 21), abs=6) for x, y in corners
    ]
    assert [each.doubt for each in found] == [None, *["small"] * 6]
    assert {each.faces for each in found} == {7}


def test_a_tile_gives_no_face_that_its_edge_cuts():
    photo = Image.new("RGB", (1400, 200), "grey")
    photo.paste(portrait(160), (935, 0))
    (whole,) = FaceFinder()._in_tiles(
        View(Photo(photo), (0, 0, *photo.size), None, None), 1, 128, 0, 0.6
    )
    assert whole.points[0].real < 1024 < whole.points[1].real


def test_the_shipped_graph_is_what_the_code_makes():
    assert onnx.load(DETECTOR_GRAPH).graph == detector_graph().graph


def test_the_graph_finds_what_opencv_finds_with_the_same_network():
    photo = Image.new("RGB", (448, 320), "grey")
    for width, corner in ((256, (0, 0)), (110, (300, 10)), (40, (350, 220))):
        photo.paste(portrait(width), corner)
    pixels = np.asarray(photo)
    theirs = (
        cv2.FaceDetectorYN.create(str(YUNET), "", photo.size, 0.6)
        if cv2.__version__ >= "5"
        else None
    )
    if theirs is None:
        pytest.skip("OpenCV 4 cannot load this file")
    rows = theirs.detect(pixels[..., ::-1].copy())[1]
    rows[:, 2:4] += rows[:, :2]
    view = View(Photo(photo), (0, 0, *photo.size), photo.size, photo.size)
    ours = [[*e.points.view(float), e.score] for e in YuNet().look([Look(view, 0, 0.6)])[0]]
    assert len(ours) == 3 and np.array(ours) == pytest.approx(rows, abs=0.01)


def test_another_yunet_file_may_name_one_size(tmp_path):
    model = onnx.load(YUNET)
    for dimension, size in zip(
        model.graph.input[0].type.tensor_type.shape.dim, (1, 3, 640, 640), strict=True
    ):
        dimension.dim_value = size
    onnx.save(model, tmp_path / "fixed.onnx")
    finders = FaceFinder(), FaceFinder(FaceOptions(detector=tmp_path / "fixed.onnx"))
    (ours,), (other,) = (each.search(Photo(portrait())) for each in finders)
    assert other.points == pytest.approx(ours.points)


def test_photos_are_searched_side_by_side(bundle, monkeypatch, tmp_path):
    both, detect = threading.Barrier(2, timeout=20), YuNet.look
    monkeypatch.setattr(YuNet, "look", lambda *given: (both.wait(), detect(*given))[1])
    portrait().save(photo := tmp_path / "photo.png")
    rows = json_lines(
        mwr("predict", bundle, photo, photo, "--faces", "--threads", 2, "--format", "jsonl").stdout
    )
    assert [row["faces"] for row in rows] == [1, 1]


@pytest.mark.parametrize("turn", [1, 2, 3])
def test_each_face_gets_its_own_turn(starter, turn):
    def pair(turn):
        photo = Image.new("RGB", (640, 320), "grey")
        photo.paste(portrait())
        photo.paste(Image.fromarray(np.rot90(np.asarray(portrait(200)), turn)), (350, 40))
        return sorted(starter.predict_faces(photo), key=lambda each: each.box)

    upright, turned = pair(0), pair(turn)
    assert len(turned) == 2 and turned[0].value == pytest.approx(upright[0].value, abs=0.5)
    assert turned[1].score > 0.9 and not turned[1].unfamiliar


def test_no_more_looks_run_at_once_than_there_are_cores():
    """Each would leave its memory in the session."""
    with at_most_cores(1):
        finder = FaceFinder()
    session, running, most = finder.detector._session, [], []

    def run(*given):
        running.append(1)
        most.append(len(running))
        rows = session.run(*given)
        running.pop()
        return rows

    finder.detector._session = SimpleNamespace(run=run)
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(finder.search, [Photo(portrait(512)) for _ in range(12)]))
    assert all(found) and max(most) == 1
