import csv
import io
import json
import os
import shutil

import pytest
from PIL import Image

from mwr.batch import predict
from mwr.batch.resuming import read_done
from tests.support import json_lines, mwr, portrait, refusal, start, wait_until, write_video

FP32 = ("--device", "cpu", "--precision", "fp32")


def test_files_folders_and_patterns(bundle, model, glasses, pictures):
    test = glasses / "test"
    inputs = (pictures[0], test / "1", test / "[23]" / "*.png")
    result = mwr("predict", bundle, *inputs, *FP32, "--format", "jsonl")
    rows, expected = json_lines(result.stdout), [pictures[0], *pictures[4:16]]
    assert [row["source"] for row in rows] == list(map(str, expected))
    assert [row["rank"] for row in rows] == [each.rank for each in model.predict_batch(expected)]
    assert {"value", "initial_rank", "global_rank", "converged", "interval"} < set(rows[0])
    assert "onnxruntime on cpu" in result.stderr


@pytest.mark.parametrize("draw", [False, True])
def test_a_bad_input_gets_its_line_and_the_exit_status(bundle, pictures, tmp_path, draw):
    (tmp_path / "cut.png").write_bytes(pictures[0].read_bytes()[:300])
    inputs = (tmp_path / "cut.png", pictures[0], tmp_path / "*.gif", tmp_path / "gone.mp4")
    options = ("--format", "jsonl", *(("--draw", tmp_path / "drawn") * draw))
    result = mwr("predict", bundle, *inputs, *options, fails=True)
    rows = json_lines(result.stdout)
    assert ["error" in row for row in rows] == [True, False, True, True]
    assert rows[0]["error"].startswith("the image is cut")
    assert "3 of 4 inputs failed" in result.stderr


def test_the_warning_counts_faces_and_not_their_photos(bundle, tmp_path):
    photo, out = Image.new("RGB", (4 * 128, 150)), tmp_path / "rows.jsonl"
    for left in range(0, photo.width, 128):
        photo.paste(portrait(128), (left, 0))
    photo.save(path := tmp_path / "four.png")
    command = ("predict", bundle, path, "--faces", "--out", out, "--resume")
    assert "4 of 4 faces are unfamiliar" in mwr(*command).stderr
    marked, cleared = '"unfamiliar": true', '"unfamiliar": false'
    out.write_text(out.read_text().replace(marked, cleared, 2))
    assert "2 of 4 faces are unfamiliar" in mwr(*command).stderr
    out.write_text(out.read_text().replace(marked, cleared, 1))
    assert "unfamiliar" not in mwr(*command).stderr
    done = predict(bundle, [path], faces=True, out=out, resume=True)
    assert (done.pictures, done.unfamiliar, done.faces, done.unfamiliar_faces) == (1, 1, 4, 1)


def test_file_names_stay_text(bundle, pictures, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["=1+1.png", 'a,"b\n.png', "\x1b[31m.png", os.fsdecode(b"\xff.png")]
    for name in names:
        shutil.copy(pictures[0], name)
    text = mwr("predict", bundle, *names, "--format", "csv").stdout
    sources = [row["source"] for row in csv.DictReader(io.StringIO(text))]
    assert sources[:2] == ["./=1+1.png", names[1]] and len(sources) == 4
    shown = mwr("predict", bundle, *names).stdout
    assert "\\x1b[31m.png" in shown and len(shown.splitlines()) == 5
    rows = json_lines(mwr("predict", bundle, *names, "--format", "jsonl").stdout)
    assert [row["source"] for row in rows] == names


def test_a_video_gives_a_line_for_each_frame(bundle, model, pictures, tmp_path):
    video = write_video(tmp_path / "clip.avi", pictures)
    rows = json_lines(mwr("predict", bundle, video, *FP32, "--format", "jsonl").stdout)
    assert [(row["frame"], row["rank"]) for row in rows] == [
        (frame, each.rank) for frame, each in enumerate(model.predict_batch(pictures))
    ]
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    assert "the video is cut" in mwr("predict", bundle, video, fails=True).stdout


def test_parquet_and_the_trace(bundle, pictures, tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    mwr("predict", bundle, *pictures[:3], "--trace", "--out", tmp_path / "out.parquet")
    expected = json_lines(
        mwr("predict", bundle, *pictures[:3], "--trace", "--format", "jsonl").stdout
    )
    rows = parquet.read_table(tmp_path / "out.parquet").to_pylist()
    assert [{k: v for k, v in row.items() if v is not None} for row in rows] == expected
    assert "rho" in mwr("predict", bundle, pictures[0], "--trace").stdout


@pytest.mark.parametrize("kind", ["jsonl", "csv"])
def test_a_job_cut_at_any_byte_resumes_to_the_same_file(bundle, pictures, tmp_path, kind):
    odd = shutil.copy(pictures[5], tmp_path / "two\nlines é.png")
    video = write_video(tmp_path / "clip.avi", pictures[:2])
    inputs, out = (
        [pictures[0], tmp_path / "gone.png", odd, video, pictures[0]],
        tmp_path / f"o.{kind}",
    )
    options = {"out": out, "device": "cpu", "max_batch": 1}
    summary = predict(bundle, inputs, **options)
    whole = out.read_bytes()
    assert (summary.pictures, summary.errors) == (6, 1)
    ends = [at + 1 for at, byte in enumerate(whole) if byte == ord("\n")]
    for length in {*range(0, len(whole), 41), *ends, *(end - 1 for end in ends)}:
        out.write_bytes(whole[:length])
        assert predict(bundle, inputs, resume=True, **options) == summary
        assert out.read_bytes() == whole, length


def test_a_picture_with_only_some_of_its_faces_is_done_again(tmp_path):
    line = '{"source": "%s", "faces": 2, "face": %d, "rank": 30}\n'
    first = line % ("a", 0) + line % ("a", 1)
    (tmp_path / "out").write_text(first + line % ("b", 0))
    done = read_done(tmp_path / "out", "jsonl")
    assert (dict(done.inputs), done.length) == ({"a": 1}, len(first))


def test_a_killed_job_loses_and_doubles_nothing(bundle, glasses, tmp_path):
    out = tmp_path / "out.jsonl"
    command = ("predict", bundle, *[glasses / "train"] * 15, "--out", out, "--resume")
    process = start(*command)
    wait_until(lambda: out.exists() and out.stat().st_size, process)
    process.kill()
    process.wait()
    assert len(out.read_text().splitlines()) < 3600
    mwr(*command)
    expected = sorted(map(str, (glasses / "train").glob("*/*.png"))) * 15
    assert [row["source"] for row in json_lines(out.read_text())] == expected


@pytest.mark.parametrize("content", ["my notes", '{"source": "x", "mine": 1}\n', "source,age\n"])
@pytest.mark.parametrize("name", ["mine.jsonl", "mine.csv"])
def test_another_file_is_never_written_to(bundle, pictures, tmp_path, name, content):
    (tmp_path / name).write_text(content)
    command = ("predict", bundle, pictures[0], "--out", tmp_path / name)
    assert "add --resume" in refusal(*command)
    assert "does not hold" in refusal(*command, "--resume")
    assert (tmp_path / name).read_text() == content


def test_the_function_returns_its_rows_and_prints_nothing(bundle, pictures, capsys):
    summary = predict(bundle, [*pictures[:3], "gone.png"], device="cpu", precision="fp32")
    assert capsys.readouterr() == ("", "") and (summary.pictures, summary.errors) == (4, 1)
    printed = mwr(
        "predict", bundle, *pictures[:3], "gone.png", *FP32, "--format", "jsonl", fails=True
    )
    assert json.loads(json.dumps(summary.rows)) == json_lines(printed.stdout)
