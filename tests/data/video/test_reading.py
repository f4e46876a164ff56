import shutil
import socket
import sys

import numpy as np
import pytest

from mwr import ImageError
from mwr.data.video.reading import is_stream, read_frames
from tests.clips import trim, write_clip, writes_rotation
from tests.data.images.cameras import camera
from tests.support import ROOT, refusal, run

# Each frame's brightness tells its number. The noise makes frames large, so a cut loses some.
NOISE = np.random.default_rng(0).integers(0, 30, (40, 96, 128, 1), np.uint8).repeat(3, axis=3)
FRAMES = [noise + np.uint8(5 * number) for number, noise in enumerate(NOISE)]
UNEVEN = [*(n / 10 for n in range(10)), *(1.2 + 0.3 * n for n in range(10))]
KINDS = {
    "a.mp4": {"options": {"movflags": "faststart"}},
    "a.ts": {},
    "a.mts": {},
    "a.3gp": {"codec": "h263", "options": {"movflags": "faststart"}},
    "a.flv": {},
    "a.mkv": {},
    "a.avi": {"codec": "mpeg4"},
    "sound.mkv": {"sound": 9},
    "sound.mp4": {"sound": 9, "options": {"movflags": "faststart"}},
}


def shown(frames):
    return [round((np.mean(frame.picture.image()) - 13.5) / 5) for frame in frames]


@pytest.mark.parametrize("name", KINDS)
def test_a_whole_file_is_whole_and_a_cut_one_gives_its_frames_and_an_error(tmp_path, name):
    path = write_clip(tmp_path / name, FRAMES, **KINDS[name])
    frames = list(read_frames(str(path)))
    assert is_stream(str(path)) and shown(frames) == list(range(40))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(40) / 10, abs=0.002)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 5 | 1])
    left = []
    with pytest.raises(ImageError, match="the video is cut"):
        left.extend(read_frames(str(path)))
    assert 0 < len(left) < 40


def test_a_trimmed_file(tmp_path):
    path = trim(write_clip(tmp_path / "whole.mp4", FRAMES), tmp_path / "end.mp4", 2)
    frames = list(read_frames(str(path)))
    assert shown(frames) == list(range(20, 40)) and frames[0].time == 0


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_a_variable_frame_rate_and_skipped_frames(tmp_path, name):
    path = str(write_clip(tmp_path / name, FRAMES[:20], UNEVEN))
    assert [frame.time for frame in read_frames(path)] == pytest.approx(UNEVEN)
    some = list(read_frames(path, every=6))
    assert [frame.number for frame in some] == shown(some) == [0, 6, 12, 18]


@pytest.mark.parametrize("degrees", [90, -90, 180])
@writes_rotation
def test_a_phones_rotation_flag(tmp_path, degrees):
    upright = np.zeros((64, 32, 3), np.uint8)
    upright[:16, :16] = 255
    stored = np.rot90(upright, -degrees // 90).copy()
    path = write_clip(tmp_path / "a.mov", [stored] * 2, rotation=degrees)
    assert np.abs(np.array(next(read_frames(str(path))).picture.image(), int) - upright).mean() < 3


def test_the_content_decides_where_the_suffix_says_nothing(tmp_path, pictures):
    assert is_stream(str(write_clip(tmp_path / "a.mp4", FRAMES[:2]).rename(tmp_path / "download")))
    assert not is_stream(str(shutil.copy(pictures[0], tmp_path / "upload.tmp")))


def test_a_playlist_opens_no_other_file(tmp_path):
    write_clip(tmp_path / "private.mp4", FRAMES[:2])
    (tmp_path / "list.ts").write_text("ffconcat version 1.0\nfile private.mp4\n")
    with pytest.raises(ImageError, match="not a readable video"):
        list(read_frames(str(tmp_path / "list.ts")))


def test_av1(tmp_path):
    """Run as root, this encoder leaves its process at real-time priority. So it gets its own."""
    write = (
        "from tests.data.video.test_reading import *; write_clip('{}', FRAMES, codec='libsvtav1')"
    )
    run(sys.executable, "-c", write.format(tmp_path / "a.mkv"), cwd=ROOT)
    assert shown(read_frames(str(tmp_path / "a.mkv"))) == list(range(len(FRAMES)))


def test_without_the_extra_a_file_gets_one_line_that_names_it(bundle, tmp_path, monkeypatch):
    path = write_clip(tmp_path / "a.avi", FRAMES, codec="mpeg4")
    monkeypatch.setitem(sys.modules, "av", None)
    assert "mwr-deploy[video]" in refusal("predict", bundle, path).splitlines()[-1]


@pytest.mark.parametrize("frames", [None, 0, 30])
def test_a_silent_camera_is_a_time_out(frames, monkeypatch):
    monkeypatch.setattr("mwr.data.video.live.SECONDS_TO_WAIT", 0.5)
    seen = []
    with camera(frames) as address, pytest.raises(ImageError, match=r"timed out.* 0\.5 seconds"):
        seen += read_frames(address)
    assert len(seen) == (frames or 0)


def test_a_camera_that_hangs_up_is_no_time_out():
    with camera(30, hang_up=True) as address:
        frames = []
        with pytest.raises(ImageError, match="it has ended"):
            frames.extend(read_frames(address))
    assert len(frames) == 30
    with socket.socket() as closed, pytest.raises(ImageError, match="refused"):
        closed.bind(("127.0.0.1", 0))
        list(read_frames(f"rtsp://127.0.0.1:{closed.getsockname()[1]}/door"))
