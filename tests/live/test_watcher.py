"""Sources that come and go."""

import shutil
import threading
import time
from contextlib import ExitStack
from itertools import count

import cv2
import numpy as np
import pytest

from benchmarks.cameras import Mediamtx, Mjpeg, publishing
from mwr import BackendError, ImageError, InputError, MWRError, Watcher
from mwr.data.images.pictures import Photo
from mwr.data.video.reading import Frame, read_frames
from mwr.live.feeds import Down, Feed, keep_reading
from mwr.live.models import Model
from mwr.runtime.ranker import Ranker
from tests.clips import write_clip
from tests.live.support import ADULT, EMPTY, jpeg, watching
from tests.support import AGES, json_lines, mwr, refusal

VISIT = ["up", "arrived", "decided", "left", "down"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["rtsp", "mjpeg"])
def test_a_camera_that_starts_late_stops_or_stalls_comes_back_and_spares_the_other(kind, tmp_path):
    if kind == "rtsp" and not shutil.which("mediamtx"):
        pytest.skip("needs mediamtx")
    steady = Mjpeg([jpeg(ADULT)], 10)
    shaky = Mediamtx(tmp_path) if kind == "rtsp" else Mjpeg([jpeg(ADULT)], 10)
    with ExitStack() as stack:
        for server in (steady, shaky):
            stack.callback(server.stop)
        if kind == "rtsp":
            clip = write_clip(tmp_path / "a.mp4", [ADULT] * 5, encoding={"bf": "0"})
            stack.enter_context(publishing(clip, shaky.address("b"), 10, time.monotonic()))
        watcher, heard = stack.enter_context(watching(at_least=18))
        steady.start()
        watcher.add(steady.address("a"), "a"), watcher.add(shaky.address("b"), "b")
        assert "refused" in heard.wait_for("b", "down").cause
        for visits, fail in enumerate((shaky.stop, shaky.stall, shaky.stop), 1):
            shaky.start()
            assert heard.wait_for("b", "decided", visits).track == visits - 1
            fail()
            heard.wait_for("b", "down", visits + 1)
        watcher.close()
    assert heard.kinds("a") == VISIT and heard.kinds("b") == ["down", *VISIT * 3]
    times = [each.time for each in heard.of("b")]
    assert times == sorted(times)


def test_the_pause_between_tries_grows_to_a_limit_and_the_wait_follows_the_camera(monkeypatch):
    feed, pauses, waits = Feed("a"), [], []
    monkeypatch.setattr(feed.stopped, "wait", lambda own: pauses.append(own) or len(pauses) > 5)

    def connect(opening=None):
        waits.append(opening)
        if len(waits) == 3:
            yield Frame(0, 0, Photo(EMPTY))
        raise ImageError("no")

    keep_reading(feed, connect(), connect)
    assert (pauses, waits) == ([0.2, 0.4, 0.8, 1.5, 1.5, 1.5], [None, 10, 10, 2.5, 2.5, 2.5])


def test_under_load_the_oldest_frames_are_dropped_and_a_message_says_so(monkeypatch, caplog):
    now = [0.0]
    monkeypatch.setattr("mwr.live.feeds.monotonic", lambda: now[0])
    feed, taken = Feed("till"), []
    for number in range(300):
        now[0] = number / 30
        feed.put(Frame(number, now[0], Photo(EMPTY)))
        if number % 30 == 29:
            taken.append(feed.get(0).number)
    assert taken == list(range(18, 300, 30)) and caplog.text.count("till: too much load") == 1
    feed.put(down := Down("gone"))
    for number in range(50):
        feed.put(Frame(number, number / 30, Photo(EMPTY)))
    assert feed.get(0) is down and len(list(iter(lambda: feed.get(0), None))) < 12


def test_an_app_pushes_frames_and_never_waits_for_the_model(monkeypatch):
    free, rank = threading.Event(), Ranker.impressions
    monkeypatch.setattr(Ranker, "impressions", lambda *given: free.wait() and rank(*given))
    with watching(at_least=18) as (watcher, heard):
        buffer = np.array(ADULT)[..., ::-1].copy()
        for _ in range(100):
            watcher.push("till", buffer, bgr=True)
        free.set()
        while not heard.of("till", "decided"):
            watcher.push("till", buffer, bgr=True)
            time.sleep(0.05)
        buffer[:] = 0
        assert "no frame for 2.5 seconds" in heard.wait_for("till", "down").cause
        watcher.push("till", ADULT)
        heard.wait_for("till", "arrived", 2)
        watcher.remove("till")
        assert heard.wait_for("till", "down", 2)["cause"] == "it was removed"
        watcher.push("till", EMPTY)
        heard.wait_for("till", "up", 3)
        with pytest.raises(ImageError):
            watcher.push("other", b"no picture")
        with pytest.raises(InputError, match="named 'till' already"):
            watcher.add("camera:9", "till")
        with pytest.raises(InputError, match="no source is named 'other'"):
            watcher.remove("other")
    assert heard.kinds("till") == [*VISIT * 2, "up", "down"]
    with pytest.raises(MWRError, match="closed"):
        watcher.push("till", ADULT)


def test_a_failure_of_the_model_reaches_whoever_iterates(tmp_path, monkeypatch):
    def fail(*_):
        raise BackendError("the card is gone")

    monkeypatch.setattr(Ranker, "impressions", fail)
    with Watcher(AGES, device="cpu") as watcher, pytest.raises(BackendError, match="is gone"):
        watcher.add(write_clip(tmp_path / "a.mp4", [ADULT]))
        list(watcher)


class Camera:
    """OpenCV's, with three frames."""

    opened_on = ()

    def __init__(self, index):
        Camera.opened_on += (threading.current_thread(),)
        self.left = count(3 if index == 0 else 0, -1)

    def read(self):
        return True, np.array(EMPTY) if next(self.left) > 0 else None

    def release(self):
        pass


def test_a_camera_is_opened_on_the_callers_thread_and_macos_names_the_permission(monkeypatch):
    monkeypatch.setattr(cv2, "VideoCapture", Camera)
    monkeypatch.setattr(Camera, "opened_on", ())
    with watching() as (watcher, heard):
        monkeypatch.setattr("mwr.data.video.live.platform", "darwin")
        watcher.add("camera:1")
        assert "Privacy & Security" in heard.wait_for("camera:1", "down").cause
        watcher.add("CAMERA:0")
        assert heard.wait_for("CAMERA:0", "up", 2).time > 0
    assert Camera.opened_on[0] is threading.current_thread()


def test_predict_reads_the_same_sources_and_fails_when_one_ends(bundle, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:9")
    monkeypatch.delenv("no_proxy", raising=False)
    (server := Mjpeg([jpeg(ADULT)], 20)).start()
    frames = read_frames(server.address("a"))
    assert next(frames).picture.size == ADULT.size
    server.stop()
    with pytest.raises(ImageError, match="it has ended"):
        list(frames)
    monkeypatch.setattr(cv2, "VideoCapture", Camera)
    rows = json_lines(mwr("predict", bundle, "camera:0", "--format", "jsonl", fails=True).stdout)
    assert "frame" in rows[0] and rows[-1]["error"] == "the camera has stopped"
    assert "mwr watch follows several" in refusal("predict", bundle, "camera:0", "camera:1")


def test_a_live_source_finds_a_newcomer_soon_in_a_room_that_keeps_changing():
    """A lamp blinks, so no search stays due."""
    with ExitStack() as stack:
        scene, found = Model(AGES, None, stack, device="cpu").scene(live=True), []
        for number in range(20):
            pixels = np.array(ADULT if number >= 11 else EMPTY)
            pixels[:30, -30:] = number * 97 % 256
            (seen,) = scene.each([Frame(number, number / 20, Photo(pixels))])
            found.append(bool(seen.faces))
    assert 11 <= found.index(True) <= 14
