import csv
import io
from itertools import cycle

import numpy as np
import pytest
from pyarrow import parquet

from mwr import Prediction
from mwr.batch import predict
from mwr.batch.drawing import caption
from mwr.batch.formats import CSV_COLUMNS
from tests.clips import scene, write_clip
from tests.scales import NAMES, on_scale
from tests.support import json_lines, mwr, portrait, refusal

BOTH = ("--at-least", "wet", "--at-least", "a, b", "--probabilities")


@pytest.fixture(scope="module")
def named(bundle, tmp_path_factory):
    return on_scale(bundle, tmp_path_factory.mktemp("chances"), "names")


def in_each_format(folder, *arguments, fails=False):
    """The rows as JSON and as CSV, and the table. Parquet must hold what JSON does."""
    jsonl, text, shown = (
        mwr("predict", *arguments, "--format", kind, fails=fails).stdout
        for kind in ("jsonl", "csv", "table")
    )
    mwr("predict", *arguments, "--out", folder / "rows.parquet", fails=fails)
    stored = parquet.read_table(folder / "rows.parquet").to_pylist()
    assert [{k: v for k, v in row.items() if v is not None} for row in stored] == json_lines(jsonl)
    return json_lines(jsonl), list(csv.DictReader(io.StringIO(text))), shown


def test_every_format_has_the_chances(named, pictures, tmp_path):
    rows, flat, shown = in_each_format(tmp_path, named, pictures[23], "gone.png", *BOTH, fails=True)
    each = [f"probability_{name}".replace("\n", "\\n") for name in NAMES]
    assert list(flat[0]) == [
        *CSV_COLUMNS,
        "at_least_wet",
        "at_least_a, b",
        "most_likely",
        *each,
        "doubt",
    ]
    row = rows[0]
    assert [float(flat[0][name]) for name in each] == row["probabilities"]
    assert {k: float(flat[0][f"at_least_{k}"]) for k in ("wet", "a, b")} == row["at_least"]
    assert (int(flat[0]["most_likely"]), flat[1]["at_least_wet"]) == (row["most_likely"], "")
    _, line, likely, _ = shown.splitlines()
    name = NAMES[row["most_likely"]]
    assert f" {row['at_least']['wet']:.3f} " in line and f" {name}  {pictures[23]}" in line
    assert f" {name} ({max(row['probabilities']):.0%})" in likely


def test_a_track_has_the_weighted_mean_of_its_frames(named, tmp_path, monkeypatch):
    # A face is nothing like this model's glasses.
    monkeypatch.setattr("mwr.runtime.results.reporter.is_unfamiliar", lambda shares, _: shares < 0)
    weights = cycle(each := np.array([1, 0.25, 0.5, 1])[:, None])
    monkeypatch.setattr("mwr.runtime.results.reporter.weight", lambda *_: next(weights).item())
    monkeypatch.setattr("mwr.runtime.video.scene._FOLLOW_WITHIN", 0)
    frames = [
        scene((320, 180), (portrait(128).point(lambda v, n=n: v + 9 * n), (9, 9))) for n in range(4)
    ]
    command = (named, write_clip(tmp_path / "clip.mkv", frames), "--faces", *BOTH)
    rows, flat, _ = in_each_format(tmp_path, *command)
    means = np.cumsum(each * [row["probabilities"] for row in rows], axis=0) / each.cumsum(0)
    assert np.abs(means[-1] - rows[-1]["probabilities"]).max() > 1e-4
    for row, cells, mean in zip(rows, flat, means, strict=True):
        assert row["track_probabilities"] == pytest.approx(mean)
        assert row["track_most_likely"] == int(cells["track_most_likely"]) == mean.argmax()
        assert float(cells["track_at_least_wet"]) == pytest.approx(mean[6:].sum())
    (tmp_path / "rows.parquet").unlink()
    (track,), (cells,), shown = in_each_format(tmp_path, *command, "--summary")
    for key in ("at_least", "probabilities", "most_likely"):
        assert track[key] == pytest.approx(rows[-1][f"track_{key}"], abs=1e-5)
    assert float(cells["at_least_wet"]) == track["at_least"]["wet"] and "at_least_wet" in shown


def test_a_drawing_shows_them():
    ranks = dict.fromkeys(("rank", "value", "initial_rank", "global_rank"), 29)
    found = Prediction(**ranks, converged=True, interval=(17, 40), at_least={"18": 0.934})
    assert caption(found) == "29 (17-40), 18+ 93%"


@pytest.mark.parametrize("name", ["rows.csv", "rows.jsonl"])
def test_a_job_resumes_only_with_the_chances_that_it_began_with(named, pictures, tmp_path, name):
    out, asked = tmp_path / name, {"at_least": ["a, b"], "probabilities": True, "max_batch": 1}
    predict(named, pictures[:4], out=out, **asked)
    whole = out.read_bytes()
    out.write_bytes(cut := whole[: len(whole) * 3 // 4])
    command = ("predict", named, *pictures[:4], "--out", out, "--resume")
    for other in ((), BOTH, BOTH[2:4], BOTH[4:]):
        assert "begun with --at-least a, b --probabilities" in refusal(*command, *other)
    assert out.read_bytes() == cut
    predict(named, pictures[:4], out=out, resume=True, **asked)
    assert out.read_bytes() == whole
    out.unlink()
    mwr(*command)
    assert "begun with neither" in refusal(*command, *BOTH)


def test_nothing_is_written_for_a_bundle_with_no_distribution(bundle, pictures, tmp_path):
    command = ("predict", on_scale(bundle, tmp_path, "none"), pictures[0], "--at-least", 3)
    for more in (("--out", tmp_path / "rows.csv"), ("--ray", "local")):
        assert "mwr adapt" in refusal(*command, *more)
    assert not list(tmp_path.glob("*rows*"))
