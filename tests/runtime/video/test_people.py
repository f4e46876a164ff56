"""One track is one person: for the rows of each frame, and for `--summary`."""

import math

import numpy as np
import pytest
from PIL import Image

from mwr import ImageError, InputError, Predictor
from mwr.batch import predict
from mwr.faces.detection import FaceFinder
from tests.clips import scene, write_clip
from tests.support import AGES, DATA, needs_data, portrait

SIZE, HERE = (480, 270), (60, 40)
TRACKS, FOOTAGE = DATA / "everyday/tracks", DATA / "footage"


@pytest.fixture(scope="module")
def ages():
    with Predictor(AGES, "cpu") as model:
        yield model


def photo(name):
    return Image.open(DATA / "fgnet" / name).convert("RGB").resize((160, 190))


def summary(clip, **options):
    return predict(AGES, [clip], summary=True, device="cpu", **options)


def clip_of(path, *stays, fps=10):
    frames = [each for frame, seconds in stays for each in [frame] * round(fps * seconds)]
    return write_clip(path, frames, [n / fps for n in range(len(frames))])


@needs_data
@pytest.mark.parametrize(
    "name", ["same-room", "next-in-line", "far-side", "dissolve", "no-frames", "hidden", "brief"]
)
def test_a_child_inherits_nothing_from_the_adult_before(ages, name):
    expected = {"hidden": [True], "brief": [False]}.get(name, [True, False])
    faces = [e for frame in ages.predict_video(TRACKS / f"{name}.mp4", at_least=18) for e in frame]
    last = {each.track: each for each in faces}
    assert [each.track_at_least["18"] > 0.5 for each in last.values()] == expected
    assert not any(e.at_least["18"] < 0.1 and e.track_at_least["18"] > 0.5 for e in faces)
    rows = summary(TRACKS / f"{name}.mp4", at_least=18).rows
    assert [row["at_least"]["18"] > 0.5 for row in rows] == expected
    assert sum(row["frames"] for row in rows) == len(faces)
    assert all(abs(row["track_rank"] - last[row["track"]].track_rank) <= 1.5 for row in rows)


@needs_data
@pytest.mark.slow
def test_real_people_are_counted_once_and_backs_of_heads_not_at_all(ages):
    counts = {"classroom": 4, "face-demographics": 3, "head-pose": 1, "sign": 1}
    for name, count in counts.items():
        for clip in FOOTAGE.glob(f"{name}*"):
            tracks = {each.track for frame in ages.predict_video(clip) for each in frame}
            rows = summary(clip, at_least=18).rows
            assert tracks == set(range(count)) and len(rows) == count, clip.name
            assert name != "sign" or rows[0]["at_least"]["18"] is not None
    assert len(summary(FOOTAGE / "one-by-one-person-detection.mp4").rows) <= 2


@needs_data
def test_a_model_with_no_distribution_tells_people_apart_too(tmp_path, monkeypatch):
    monkeypatch.setattr("mwr.bundle.reader.Bundle.distribution", lambda _: None)
    adult, child = (scene(SIZE, (photo(each), HERE)) for each in ("003A49.JPG", "002A05.JPG"))
    clip = clip_of(tmp_path / "a.mp4", (adult, 2), (child, 1))
    assert [row["frames"] for row in summary(clip).rows] == [20, 10]


def test_a_summary_counts_every_frame_and_ranks_few(tmp_path):
    empty, there = scene(SIZE), scene(SIZE, (portrait(160), HERE))
    found = summary(clip_of(tmp_path / "a.mp4", (empty, 0.28), (there, 5.08), (empty, 1), fps=25))
    assert [(row["frames"], row["start"], row["end"]) for row in found.rows] == [(127, 0.28, 5.32)]
    assert found.pictures == 159 and found.faces < 20


def test_only_what_has_changed_is_searched(tmp_path, monkeypatch):
    parts, search = [], FaceFinder.search
    monkeypatch.setattr(FaceFinder, "search", lambda *all_: parts.append(all_[3]) or search(*all_))
    empty, there = scene((1280, 720)), scene((1280, 720), (portrait(160), (900, 400)))
    assert len(summary(clip_of(tmp_path / "a.mp4", (empty, 3), (there, 2))).rows) == 1
    whole, (left, top, right, bottom) = parts
    assert whole == (0, 0, 1280, 720)
    assert 840 < left < 900 and 340 < top < 400 and 1060 < right < 1120 and 588 < bottom < 650


def test_a_small_face_that_comes_in_beside_a_known_one_is_found_at_once(tmp_path):
    first, small = (portrait(400), (100, 100)), (portrait(80), (900, 400))
    stays = (scene((1280, 720), first), 1), (scene((1280, 720), first, small), 1)
    rows = summary(clip_of(tmp_path / "a.mp4", *stays)).rows
    assert [row["frames"] for row in rows] == [20, 10] and rows[1]["doubt"] == "small"


@needs_data
def test_a_short_visits_summary_is_near_the_rows_last_rank(ages):
    """The first views of these two are not like the rest."""
    for clip in (FOOTAGE / "sign-thanks.mkv", FOOTAGE / "sign-again.mkv"):
        *_, (last,) = ages.predict_video(clip)
        assert abs(summary(clip).rows[0]["track_rank"] - last.track_rank) <= 1.5


def test_someone_who_comes_in_too_slowly_to_change_a_frame_is_found(tmp_path):
    empty, there = scene(SIZE), scene(SIZE, (portrait(160), HERE))
    fading = [Image.blend(empty, there, n / 80) for n in range(81)]
    (row,) = summary(write_clip(tmp_path / "a.mp4", fading)).rows
    assert row["start"] < 5 and row["end"] == 8


@pytest.mark.parametrize("turn", [90, 180, 270])
def test_someone_who_comes_into_a_turned_picture_is_found(tmp_path, turn):
    there = scene((640, 480), (portrait(128).rotate(turn), HERE))
    clip = clip_of(tmp_path / "a.mp4", (scene((640, 480)), 1), (there, 1))
    assert [row["frames"] for row in summary(clip).rows] == [10]


def test_an_app_gives_its_own_frames_in_a_buffer_that_it_fills_again(ages):
    shown = [scene(SIZE, (portrait(160), HERE)), scene(SIZE)]
    buffer, taken = np.empty((270, 480, 3), np.uint8), []

    def capture():
        for seconds, at in [(100, 0), (100.5, 0), (101, 1), (104, 0), (0, 0)]:
            buffer[:] = np.asarray(shown[at])[..., ::-1]
            taken.append(seconds)
            yield seconds, buffer

    frames = ages.predict_video(capture(), bgr=True)
    found = [next(frames)]
    assert taken == [100] and found[0].predictions[0].value == ages.predict(shown[0]).value
    found += frames
    assert [each.time for each in found] == [0, 0.5, 1, 4, 4.001]
    assert [[face.track for face in each] for each in found] == [[0], [0], [], [1], [1]]
    assert found[2].image.tobytes() == shown[1].tobytes()


def test_frames_with_no_time_take_that_of_their_arrival(ages, monkeypatch, tmp_path):
    (picture := portrait(160)).save(file := tmp_path / "a.png")
    arrivals = iter([7.0, 7.25, 7.5, 7.75])
    monkeypatch.setattr("mwr.runtime.video.frames.monotonic", lambda: next(arrivals))
    found = list(ages.predict_video([picture, np.asarray(picture), file, file.read_bytes()]))
    assert [(each.time, each.predictions[0].track) for each in found] == [
        (n / 4, 0) for n in range(4)
    ]
    monkeypatch.undo()
    stack = np.stack([picture] * 5)
    assert [each.frame for each in ages.predict_video(stack, every=2, aligned=True)] == [0, 2, 4]


@pytest.mark.parametrize(
    ("frames", "error", "text"),
    [
        (portrait(64), ImageError, "got one"),
        (np.asarray(portrait(64)), ImageError, "for one image use predict"),
        ([portrait(64), None], ImageError, "frame 1: "),
        ([(math.nan, portrait(64))], InputError, "frame 0: its time is nan"),
        (0, ImageError, "camera:0"),
    ],
)
def test_what_is_no_run_of_frames_is_refused(ages, frames, error, text):
    with pytest.raises(error, match=text):
        list(ages.predict_video(frames))
