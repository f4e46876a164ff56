import json
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace

import pytest
import torch

from mwr.bench.baselines.pytorch import Plain, make_baselines
from mwr.bench.speed import processes
from mwr.bench.speed.benchmark import _best, _warnings
from mwr.bench.speed.tables import benchmark_text
from mwr.bench.speed.timing import Timing
from tests.clips import write_clip
from tests.scales import on_scale
from tests.support import mwr, portrait, prepared, refusal

QUICK = ("--device", "cpu", "--seconds", 0.03, "--format", "json")


def test_each_figure_is_there_and_is_named(bundle, tmp_path):
    result = json.loads(mwr("bench", bundle, *QUICK, "--plot", tmp_path / "speed.png").stdout)
    rows = result["results"]
    assert [(row["batch"], row["precision"]) for row in rows] == [
        (batch, precision) for batch in (1, 8) for precision in ("int8", "fp32", "fp16")
    ]
    for row in rows:
        assert row["hardware"] and row["backend"] in row["versions"] and row["passes"] == 1
        assert 0 < row["p50_ms"] <= row["p99_ms"] and row["jpeg_fps"] > 0
        assert all(row["breakdown_ms"].values())
    assert [(row["name"], row["against"]) for row in result["agreement"]] == [
        ("int8", "fp32"),
        ("fp16", "fp32"),
    ]
    *_, some, many = result["processes"]
    assert many["images"] == 10 * some["images"] and many["peak_host_mb"] > 20
    assert (tmp_path / "speed.png").read_bytes().startswith(b"\x89PNG")


def test_it_says_what_probabilities_cost(bundle, tmp_path):
    options = (*QUICK[:4], "--no-start-up", "--batch", 2, "--precision", "fp32")
    with_them, without = (on_scale(bundle, tmp_path, scale) for scale in ("litres", "none"))
    (row,) = json.loads(mwr("bench", with_them, *options, *QUICK[4:]).stdout)["results"]
    times = row["breakdown_ms"]
    assert times["call"] > times["upload"] + times["walk"] + times["probabilities"]
    share = times["probabilities"] / times["call"]
    assert 0 < row["probabilities_percent"] == pytest.approx(100 * share)
    assert "probabilities %" in mwr("bench", with_them, *options).stdout
    assert "probabilities" not in mwr("bench", without, *options).stdout


@pytest.mark.parametrize(("name", "images"), [("bundle", "pictures"), ("six", "aged")])
def test_the_baselines_give_our_ranks(request, name, images):
    bundle, paths = map(request.getfixturevalue, (name, images))
    options = ("--baselines", "--no-compile", "--no-start-up", "--batch", 2, "--precision", "fp32")
    result = json.loads(mwr("bench", bundle, *paths, *QUICK, *options).stdout)
    assert {row["name"]: row["same_ranks"] for row in result["agreement"]} == {
        "plain": 100,
        "tuned": 100,
    }
    (ours,), (plain, _) = result["results"], result["baselines"]
    assert ours["ratios"]["plain"] == ours["fps"] / plain["fps"]
    assert "x tuned" in benchmark_text(result)


def test_the_arithmetic_of_timing():
    timing = Timing([[0.010, 0.010], [0.020, 0.020], [0.012, 0.013]])
    assert (timing.fps(4), timing.spread) == pytest.approx((320, 1))
    assert Timing([[0.5], [0.011], [0.010], [0.001]]).spread == pytest.approx(0.1)
    row = {"backend": "plain", "precision": "fp32", "batch": 4, "spread": timing.spread}
    (warning,) = _warnings({"results": [], "baselines": [row], "made_up_images": False})
    assert "Unsteady" in warning and "100%" in warning


def test_mistakes(bundle, pictures, tmp_path):
    assert "1 to 1024" in refusal("bench", bundle, "--batch", "1,0")
    assert "--batch" in refusal("bench", bundle, "--batch", "one")
    assert "no image" in refusal("bench", bundle, tmp_path)
    assert "--plot is a new" in refusal("bench", bundle, "--plot", pictures[0])


def test_on_windows_a_process_is_timed_without_its_memory(bundle, pictures, monkeypatch):
    windows = "import subprocess, sys; sys.platform = 'win32'; sys.modules['resource'] = None"
    monkeypatch.setattr(processes, "_LAUNCHER", windows + processes._LAUNCHER)
    (cost,) = processes.process_costs(str(bundle), [str(pictures[0])], [1], {"device": "cpu"})
    assert cost["seconds"] > 0 and cost["peak_host_mb"] is None


def test_the_baselines_get_the_threads_and_give_them_back(bundle, monkeypatch, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    seen, run = set(), Plain.__call__
    monkeypatch.setattr(Plain, "__call__", lambda *e: seen.add(torch.get_num_threads()) or run(*e))
    options = ("--batch", 1, "--precision", "fp32", "--no-start-up", "--no-compile")
    mwr("bench", bundle, *QUICK, *options, "--baselines", "--threads", 1)
    assert seen == {1} and torch.get_num_threads() == 2


def test_plain_pytorch_is_in_true_fp32(model, pictures):
    with ExitStack() as stack:
        plain, seen = make_baselines(model, False, stack)[0]["plain"], []
    plain.restored.model.encoders[0].backbone.register_forward_hook(
        lambda *_: seen.append(torch.backends.cudnn.allow_tf32)
    )
    plain(prepared(model, pictures[:1]))
    assert seen == [False] and torch.backends.cudnn.allow_tf32


def test_photos_and_a_video_are_timed_the_whole_way(bundle, tmp_path):
    portrait().save(tmp_path / "photo.jpg")
    clip = write_clip(tmp_path / "clip.mp4", [portrait(128)] * 20)
    command = ("bench", bundle, tmp_path / "photo.jpg", clip, *QUICK, "--no-start-up", "--batch", 1)
    result = json.loads(mwr(*command, "--faces", "--precision", "fp32").stdout)
    found = [(row["input"], row["pictures"], row["faces"]) for row in result["faces"]]
    assert found == [("photos", 1, 1), ("clip.mp4", 20, 20)]
    for row in result["faces"]:
        assert list(row["breakdown_ms"]) == ["decode", "search", "align", "rank"]
        assert row["ratio"] == row["fps"] / row["baseline_fps"]
    assert "x OpenCV" in benchmark_text(result) and "with --faces" in refusal(*command)


@pytest.mark.parametrize(("latency", "best"), [(1, None), (5, 1), (20, 8), (99, 8)])
def test_the_best_batch_within_a_latency_is_of_a_sound_precision(latency, best):
    def model(precision, auto):
        backend = SimpleNamespace(variant=SimpleNamespace(auto=auto))
        return SimpleNamespace(setup=SimpleNamespace(precision=precision), backend=backend)

    figures = [
        ("fp32", 1, 250, 4),
        ("fp32", 8, 400, 20),
        ("fp32", 16, 390, 41),
        ("int8", 1, 999, 1),
    ]
    rows = [
        dict(zip(("precision", "batch", "fps", "p99_ms"), each, strict=True)) for each in figures
    ]
    assert _best(rows, [model("fp32", True), model("int8", False)], latency)["batch"] == best
