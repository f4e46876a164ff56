import json

from tests.support import mwr, refusal


def test_the_demo_learns_far_more_than_the_median(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    out = tmp_path / "demo"
    story = mwr("demo", "--out", out).stdout
    assert "arrays fps" in story and "Try next" in story
    scores = json.loads(mwr("eval", out / "glasses.mwr", out / "test", "--format", "json").stdout)
    assert scores["count"] == 200 and scores["mae"] < 0.5  # The median guess has 2.5.


def test_the_demo_leaves_other_folders_alone(tmp_path):
    (tmp_path / "mine.txt").touch()
    assert "something other than a demo" in refusal("demo", "--out", tmp_path)
