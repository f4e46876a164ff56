import csv
import io

import numpy as np
import pytest

from mwr.batch import predict
from mwr.data.video.reading import read_frames
from tests.clips import av, scene, write_clip
from tests.support import AGES, DATA, json_lines, mwr, needs_data, portrait, refusal

FACES = ("--faces",)
TIMES = [0, 0.1, 0.2, 0.5, 0.6, 0.9]


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """A face in every frame but the first, and a second one in the last three."""
    face, path = portrait(128), tmp_path_factory.mktemp("clip") / "clip.mkv"
    placed = [(face, (10, 10)), (face.resize((100, 118)), (200, 30))]
    return write_clip(path, [scene((320, 180), *placed[:n]) for n in (0, 1, 1, 2, 2, 2)], TIMES)


def rows_of(*arguments, fails=False):
    return json_lines(mwr("predict", *arguments, "--format", "jsonl", fails=fails).stdout)


def test_rows_have_their_time_and_track(bundle, clip):
    rows = rows_of(bundle, clip, *FACES, "--every", 2)
    found = [(row["frame"], row["time"], row.get("track")) for row in rows]
    assert found == [(0, 0, None), (2, 0.2, 0), (4, 0.6, 0), (4, 0.6, 1)]
    header = mwr("predict", bundle, clip, "--format", "csv").stdout.splitlines()[0]
    assert header.endswith("score,time,track,track_rank,doubt")


def test_a_summary_has_a_row_for_each_track(bundle, clip, tmp_path):
    portrait().save(photo := tmp_path / "photo.png")
    inputs = (bundle, clip, photo, clip, "gone.mp4", *FACES, "--summary")
    *rows, error = rows_of(*inputs, fails=True)
    tracks = [(0, 5, 0.1, 0.9), (1, 3, 0.5, 0.9)]
    found = [(row["track"], row["frames"], row["start"], row["end"]) for row in rows]
    assert found == [*tracks, (0, 1, 0, 0), *tracks] and error["source"] == "gone.mp4"
    last = {row["track"]: row["track_rank"] for row in rows_of(bundle, clip, *FACES)[1:]}
    assert [row["track_rank"] for row in rows[:2]] == [last[0], last[1]]
    text = mwr("predict", *inputs, "--format", "csv", fails=True).stdout
    assert [row["frames"] for row in csv.DictReader(io.StringIO(text))] == [*"53153", ""]
    assert "needs faces" in refusal("predict", bundle, clip, "--summary")


def test_a_resumed_video_has_the_same_tracks(bundle, clip, tmp_path):
    options = {"out": tmp_path / "o.jsonl", "faces": True}
    summary = predict(bundle, [clip, clip], **options)
    lines = options["out"].read_text().splitlines(keepends=True)
    for kept in (4, 9, 11, 18):
        options["out"].write_text("".join(lines[:kept]))
        assert predict(bundle, [clip, clip], resume=True, **options) == summary
        assert options["out"].read_text() == "".join(lines)


@pytest.mark.parametrize(("name", "codec"), [("out.mp4", "h264"), ("out.webm", "vp9")])
def test_a_drawn_video_has_the_originals_timing(bundle, clip, tmp_path, name, codec):
    command = ("predict", bundle, clip, *FACES, "--draw", tmp_path / name)
    x, y, _, height = json_lines(mwr(*command, "--format", "jsonl").stdout)[1]["box"]
    frames = list(read_frames(str(tmp_path / name)))
    assert [frame.time for frame in frames] == pytest.approx(TIMES)
    red, green, blue = frames[1].picture.image().getpixel((x + 1, y + height // 2))
    assert red > green > blue + 50  # The model of glasses finds a face unfamiliar.
    with av.open(str(tmp_path / name)) as file:
        made = file.streams.video[0].codec_context
        assert (made.name, made.pix_fmt) == (codec, "yuv420p")
        assert (made.colorspace, made.color_primaries, made.color_trc) == (1, 1, 1)
    assert "exists" in refusal(*command)


def test_other_things_to_draw_into(bundle, clip, pictures, tmp_path):
    mwr("predict", bundle, clip, "--draw", tmp_path / "frames")
    assert sorted((tmp_path / "frames").iterdir())[-1].name == "clip-000005.jpg"
    assert "not as .avi" in refusal("predict", bundle, clip, "--draw", tmp_path / "a.avi")
    for inputs in ([clip, clip], pictures[:1]):
        assert "one video as input" in refusal(
            "predict", bundle, *inputs, "--draw", tmp_path / "a.mp4"
        )


@needs_data
@pytest.mark.slow
def test_the_awkward_files():
    def rows(name, *options):
        return rows_of(AGES, DATA / "awkward" / name, *FACES, *options)

    (upright,), (grey,) = rows("upright.png"), rows("grey-8.png")
    for name in ("sideways.jpg", "upside-down.jpg", "no-end-marker.jpg", "sequence.avif"):
        assert [row["rank"] for row in rows(name)] == [pytest.approx(upright["rank"], abs=3)]
    assert rows("grey-12-in-16.png", "--bits", 12)[0]["rank"] == grey["rank"]
    lengths = dict.fromkeys(("whole.mp4", "longer-sound.mkv", "clip.ts", "clip.flv"), (40, 3.9))
    for name, expected in (
        lengths | {"trimmed.mp4": (20, 1.9), "variable-rate.mkv": (20, 3.9)}
    ).items():
        found = rows(name)
        assert (len(found), found[-1]["time"]) == expected
    crossing = rows("crossing.mp4")
    assert {row["track"] for row in crossing} == {0, 1} and crossing[-1]["frame"] == 59
    for track in (0, 1):
        moves = np.diff([row["box"][0] for row in crossing if row["track"] == track][::5])
        assert len(set(np.sign(moves))) == 1
