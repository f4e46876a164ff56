import socket
import threading
from itertools import count, pairwise

import cv2
import numpy as np
import pytest
from PIL import Image

from mwr import ImageError, InputError, Predictor
from mwr.faces.detection import FaceFinder
from tests.clips import scene, write_clip
from tests.support import AGES, UTK, needs_data, portrait

SIZE = (640, 240)


@pytest.fixture(scope="module")
def starter():
    with Predictor(AGES, "cpu") as model:
        yield model


@pytest.fixture(scope="module")
def people():
    files = (min((UTK / "utk").glob(pattern)) for pattern in ("10_1_*", "60_0_*"))
    return [Image.open(path).resize((110, 110)) for path in files]


@needs_data
@pytest.mark.parametrize("turn_back", [False, True], ids=["cross", "meet and turn back"])
def test_two_people_keep_their_tracks_when_one_hides_the_other(
    starter, people, tmp_path, turn_back
):
    steps = [min(n, 40 - n) if turn_back else n for n in range(41)]
    places = [((20 + 12 * n, 60), (500 - 12 * n, 66)) for n in steps]
    clip = [scene(SIZE, *zip(people, each, strict=True)) for each in places]
    frames = list(starter.predict_video(write_clip(tmp_path / "a.mp4", clip)))
    first = {each.box[0] < 300: each.track for each in frames[0]}
    for frame, ((child, _), (adult, _)) in zip(frames, places, strict=True):
        if abs(child - adult) > 110:
            tracks = {abs(each.box[0] - child) < 40: each.track for each in frame}
            assert tracks == first, frame.frame
    assert {each.track for frame in frames for each in frame} == {0, 1}
    for track in (0, 1):
        steady = [p.track_rank for frame in frames[10:] for p in frame if p.track == track]
        assert max(abs(a - b) for a, b in pairwise(steady)) <= 1
        assert (steady[-1] < 30) == (track == first[True])


@needs_data
def test_someone_else_in_the_same_place_after_a_cut_is_another_track(starter, people, tmp_path):
    clip = [scene(SIZE, (people[0], (200, 60)))] * 3 + [Image.new("RGB", SIZE, "white")] * 3
    clip[-1].paste(people[1], (200, 60))
    frames = starter.predict_video(write_clip(tmp_path / "a.mp4", clip))
    assert [each.track for (each,) in frames] == [0, 0, 0, 1, 1, 1]


def test_two_frames_a_second_are_searched_and_a_newcomer_is_found_from_the_first(
    starter, tmp_path, monkeypatch
):
    face, searched, search = portrait(160), [], FaceFinder.search
    monkeypatch.setattr(FaceFinder, "search", lambda *given: searched.append(1) or search(*given))
    batches, load = [], starter.backend.load
    monkeypatch.setattr(starter.backend, "load", lambda b: batches.append(len(b)) or load(b))
    placed = [[(face, (20 + n, 20)), (face, (400, 30))][: 1 + (n >= 4)] for n in range(31)]
    clip = write_clip(
        tmp_path / "a.mp4", [scene(SIZE, *each) for each in placed], [n / 31 for n in range(31)]
    )
    frames = list(starter.predict_video(clip))
    assert [len(frame) for frame in frames] == list(map(len, placed))
    assert (len(searched), batches) == (3, [1, 27, 30])
    assert [each.time for each in frames[30]] == [0.968, 0.968]


def test_a_camera_drops_the_frames_that_come_while_one_is_ranked(model, monkeypatch):
    allowed, taken, released = threading.Semaphore(1), threading.Semaphore(0), threading.Event()

    class Camera:
        numbers = count()

        def read(self):
            taken.release()
            allowed.acquire()
            return True, np.full((32, 32, 3), next(self.numbers), np.uint8)

        def release(self):
            released.set()

    monkeypatch.setattr(cv2, "VideoCapture", lambda _: Camera())
    frames = model.predict_video("camera:0", faces=False)
    assert next(frames).frame == 0
    allowed.release(20)
    assert all(taken.acquire(timeout=10) for _ in range(22))
    newest = next(frames)
    assert (newest.frame, newest.image.getpixel((0, 0))) == (20, (20, 20, 20))
    allowed.release(1_000_000)
    frames.close()
    assert released.is_set()


def test_leaving_a_video_early_ends_its_threads(starter, tmp_path):
    frames = starter.predict_video(write_clip(tmp_path / "a.mp4", [portrait(128)] * 90))
    before = threading.active_count()
    next(frames)
    assert threading.active_count() == before + 2
    frames.close()
    assert threading.active_count() == before


def test_errors_name_the_source_and_not_its_password(model):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}/door"
        with pytest.raises(ImageError, match=f"^rtsp://{address}: the stream cannot be read"):
            list(model.predict_video(f"rtsp://me:secret@{address}", faces=False))
    with pytest.raises(InputError, match="every"):
        model.predict_video("a.mp4", every=0)
