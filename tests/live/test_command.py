"""`mwr watch`, on files and on a camera."""

import json
import signal
import subprocess
import sys
from collections import Counter

import pytest

from benchmarks.cameras import Mjpeg
from tests.clips import write_clip
from tests.live.support import ADULT, EMPTY, jpeg
from tests.support import AGES, DATA, ROOT, json_lines, mwr, needs_data, refusal, run

WATCH = ("watch", AGES, "--device", "cpu")


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("watch") / "a.mp4", [ADULT] * 10 + [EMPTY] * 25)


def test_a_file_gives_the_same_events_each_time_and_a_log_grows(clip, tmp_path):
    command = (*WATCH, clip, clip, "--at-least", 18, "--accept", 0.9, "--out", tmp_path / "log")
    assert mwr(*command).stdout == mwr(*command).stdout == ""
    events = json_lines((tmp_path / "log").read_text())
    own, other = ([e for e in events if e["source"] == s] for s in (str(clip), f"{clip} (2)"))
    assert own[:5] == own[5:] == [each | {"source": str(clip)} for each in other[:5]]
    up, arrived, decided, left, down = own[:5]
    assert up == {"event": "up", "source": str(clip), "time": 0}
    assert (arrived["event"], arrived["track"], len(arrived["box"])) == ("arrived", 0, 4)
    assert (decided["decision"], decided["model"], decided["doubt"]) == ("accept", str(AGES), None)
    assert decided["time"] < 1 and decided["at_least"]["18"] >= 0.9 and decided["frames"] >= 3
    assert (left["start"], left["end"], left["frames"], left["time"]) == (0, 0.9, 10, 3)
    assert (down["event"], down["cause"]) == ("down", "the file has ended")
    assert [each.name for each in tmp_path.iterdir()] == ["log"]


def test_without_a_threshold_there_are_ranks_and_no_decisions(clip):
    events = json_lines(mwr(*WATCH, clip).stdout)
    assert [each["event"] for each in events] == ["up", "arrived", "left", "down"]
    assert events[2]["rank"] > 40


def test_a_deadline_holds_over_a_gap_with_no_frames(tmp_path):
    dark = ADULT.point(lambda level: level // 5)
    clip = write_clip(tmp_path / "a.mp4", [dark] * 6, [0, 0.1, 0.2, 0.3, 0.4, 60])
    events = json_lines(mwr(*WATCH, clip, "--at-least", 18, "--deadline", 1.5).stdout)
    decided = next(each for each in events if each["event"] == "decided")
    assert (decided["time"], decided["decision"], decided["doubt"]) == (1.5, "unsure", "dark")
    assert decided["at_least"] == {"18": None}
    assert [each["time"] for each in events] == sorted(each["time"] for each in events)


def test_the_second_model_is_named_where_it_decided(clip, tmp_path):
    (second := tmp_path / "second.mwr").symlink_to(AGES)
    events = json_lines(mwr(*WATCH, clip, "--at-least", 18, "--confirm", second).stdout)
    assert [(e["decision"], e["model"]) for e in events if "model" in e] == [
        ("accept", str(second))
    ]


@needs_data
@pytest.mark.slow
def test_one_decision_for_each_person_and_no_child_is_accepted():
    people = {"hidden": 1, "brief": 1, "classroom": 4, "face": 3, "head": 1, "sign": 1, "one": 0}
    clips = [*(DATA / "everyday/tracks").iterdir(), *(DATA / "footage").glob("[a-z]*")]
    events = json_lines(mwr(*WATCH, *clips, "--at-least", 25).stdout)
    counts = Counter((each["source"], each["event"]) for each in events)
    for clip in clips:
        expected = people.get(clip.stem.split("-")[0], 2)
        assert [counts[str(clip), e] for e in ("arrived", "decided", "left")] == [expected] * 3, (
            clip
        )
        if clip.parent.name == "tracks" and clip.stem != "hidden":
            own = [e["decision"] for e in events if e["source"] == str(clip) and "decision" in e]
            assert own[-1] == "reject"


def test_a_damaged_file_fails_the_command_and_spares_the_others(clip, tmp_path):
    (bad := tmp_path / "bad.mp4").write_text("no video")
    done = mwr(*WATCH, bad, clip, fails=True)
    assert (
        "1 of 2 sources could not be read" in done.stderr and "not a readable video" in done.stderr
    )
    assert Counter(each["event"] for each in json_lines(done.stdout))["left"] == 1


@pytest.mark.parametrize(
    ("more", "said"),
    [
        (("gone.mp4",), "gone.mp4 is no file"),
        (("--at-least", 18, "--accept", 0.1), "--reject 0.2 must be below --accept 0.1"),
        (("--at-least", 18, "--accept", 95), "from 0 to 1"),
        (("--at-least", 18, "--confirm", ""), "is empty"),
        (("--confirm", AGES), "need --at-least"),
        (("--at-least", 200), "outside the ranks"),
        (("--deadline", "nan"), "at least 0.1"),
    ],
)
def test_refusals(clip, more, said):
    assert said in refusal(*WATCH, clip, *more)


def test_no_other_file_is_taken_for_a_log(clip):
    before = clip.read_bytes()
    assert "holds no events" in refusal(*WATCH, clip, "--out", clip) and clip.read_bytes() == before


def test_a_model_of_whole_pictures_is_sent_to_predict(bundle, clip):
    assert "use mwr predict" in refusal("watch", bundle, clip)
    assert "use mwr predict" in refusal(*WATCH, clip, "--at-least", 5, "--confirm", bundle)


def test_sigterm_ends_every_track_and_exits_with_0():
    (server := Mjpeg([jpeg(ADULT)], 10)).start()
    address = server.address("till?password=hunter2").replace("http://", "HTTP://me:hunter2@")
    command = [sys.executable, "-m", "mwr", *WATCH, address, "--at-least", "18"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        first = [process.stdout.readline() for _ in range(2)]
        process.send_signal(signal.SIGTERM)
        lines, said = first + process.stdout.readlines(), process.stderr.read()
    server.stop()
    events = list(map(json.loads, lines))
    assert [each["event"] for each in events] == ["up", "arrived", "decided", "left", "down"]
    assert process.returncode == 0 and b"hunter2" not in b"".join([*lines, said])
    assert all(each["clock"].endswith("+00:00") for each in events)


def test_the_manuals_example(clip):
    example = ROOT / "examples" / "checkout.py"
    assert "till 1: " in run(sys.executable, example, clip).stdout.splitlines()[0]
    assert len(example.read_text().splitlines()) < 25
    assert example.read_text() in (ROOT / "docs" / "watching.md").read_text()
