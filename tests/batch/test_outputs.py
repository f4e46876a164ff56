"""What a job began with, and what its files are like when it is killed, doubled or cannot write."""

import resource
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from mwr.data.video.reading import read_frames
from mwr.files import locked
from tests.clips import scene, write_clip
from tests.conftest import SMALL
from tests.support import AGES, json_lines, mwr, needs_torch, portrait, refusal, start, wait_until


@pytest.fixture
def begun(bundle, glasses, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(glasses / "test" / "3", "photos")
    mwr("predict", bundle, "photos", "--out", "rows.jsonl")
    first = "".join((tmp_path / "rows.jsonl").read_text().splitlines(keepends=True)[:2])
    (tmp_path / "rows.jsonl").write_text(first)
    return "--out", tmp_path / "rows.jsonl", "--resume"


def test_a_job_knows_what_it_began_with(begun, bundle, six, tmp_path, monkeypatch):
    before = begun[1].read_text()
    assert "another model" in refusal("predict", six, "photos", *begun)
    for option in (["--trace"], ["--faces"], ["--precision", "fp16"], ["--every", 2]):
        assert option[0] in refusal("predict", bundle, "photos", *begun, *option)
    for spelling in ("photos/../photos", "../" + tmp_path.name + "/photos"):
        assert "spell them" in refusal("predict", bundle, spelling, *begun)
    refusal("predict", bundle, tmp_path / "photos", *begun)
    monkeypatch.chdir(shutil.copytree("photos", "other/photos").removesuffix("photos"))
    assert "working folder" in refusal("predict", bundle, "photos", *begun)
    assert begun[1].read_text() == before


def test_it_goes_on_elsewhere_and_with_more_files(begun, bundle, pictures, tmp_path):
    (tmp_path / "photos" / "0.png").unlink()
    mwr("predict", bundle, "./photos/", pictures[0], *begun, "--threads", 1, "--max-batch", 2)
    sources = [row["source"] for row in json_lines(begun[1].read_text())]
    assert sources == [*(f"photos/{n}.png" for n in range(4)), str(pictures[0])]


def test_an_older_job_of_a_face_model_goes_on_as_it_began(pictures, tmp_path):
    out = tmp_path / "rows.jsonl"
    out.write_text(mwr("predict", AGES, pictures[0], "--aligned", "--format", "jsonl").stdout)
    for count in (2, 3):
        mwr("predict", AGES, *pictures[:count], "--out", out, "--resume")
        assert ["rank" in row for row in json_lines(out.read_text())] == [True] * count


@needs_torch
def test_one_command_writes_at_a_time(bundle, glasses, tmp_path):
    out = tmp_path / "out"
    with locked(out):
        for command in (
            ("predict", bundle, glasses / "few"),
            ("train", glasses / "few", *SMALL),
            ("export", bundle),
        ):
            assert "another command is writing" in refusal(*command, "--out", out)
    assert not list(tmp_path.glob("*out*"))


def test_a_killed_drawing_leaves_nothing_in_the_way(bundle, tmp_path):
    clip = write_clip(tmp_path / "clip.mp4", [portrait(64).resize((64, 64))] * 600)
    command = ("predict", bundle, clip, "--draw", tmp_path / "out" / "drawn.mp4")
    process = start(*command)
    wait_until(lambda: list(tmp_path.glob("out/.*/drawn.mp4")), process)
    process.kill()
    process.wait()
    mwr(*command)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["drawn.mp4"]
    assert len(list(read_frames(str(command[-1])))) == 600


def test_drawings_are_neither_the_rows_nor_inputs(begun, bundle):
    assert "both name" in refusal("predict", bundle, "photos", "--out", "x", "--draw", "./x")
    for inputs, draw in (("**/*.jpg", "drawn"), ("*/*", "drawn"), ("ph*", "photos/drawn")):
        assert "would become inputs" in refusal("predict", bundle, inputs, "--draw", draw)
    mwr("predict", bundle, "**/*.png", "--draw", "drawn")


@pytest.mark.parametrize("job", ["rows", "drawing", pytest.param("train", marks=needs_torch)])
def test_a_failed_write_names_its_file_and_its_cause(bundle, glasses, tmp_path, job):
    command = {
        "rows": ("predict", bundle, glasses / "test", "--out"),
        "drawing": ("predict", bundle, glasses / "test", "--draw"),
        "train": ("train", glasses / "few", *SMALL, "--epochs", 1, "--out"),
    }[job]
    # The weights of a run fit under its limit, and the optimizer's state does not.
    limit = [700_000 if job == "train" else 600] * 2
    done = subprocess.run(
        [sys.executable, "-B", "-m", "mwr", *map(str, command), tmp_path / "out"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert f"{tmp_path}/out" in done.stderr and "cannot be written: File too large" in done.stderr
    assert not list(tmp_path.rglob("*.jpg")) and not list(tmp_path.rglob("*.partial"))


def test_a_stream_that_changes_its_size(tmp_path):
    whole = scene((640, 360), (portrait(256), (340, 30)))
    parts = [whole, whole.resize((320, 180)), Image.new("RGB", (200, 360), "white")]
    clips = [write_clip(tmp_path / f"{n}.ts", [each] * 3) for n, each in enumerate(parts)]
    (joined := tmp_path / "all.ts").write_bytes(b"".join(each.read_bytes() for each in clips))
    options = ("--summary", "--format", "jsonl", "--draw", tmp_path / "drawn.mp4")
    (track,) = json_lines(mwr("predict", AGES, joined, *options).stdout)
    assert (track["frames"], track["unfamiliar"]) == (6, False)
    last = np.asarray(list(read_frames(str(options[-1])))[-1].picture.image())
    assert (last[180, :, 0] > 128).sum() == pytest.approx(200, abs=3)
