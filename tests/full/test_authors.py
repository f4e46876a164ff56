"""Full-size checkpoints, beside what the authors' own code gives on them."""

import csv
import json
import logging
import re

import pytest

from mwr import Predictor
from mwr.bundle.reader import Bundle
from mwr.files import digest
from mwr.runtime.backends.cuda.plan import plan_encoders
from mwr.runtime.backends.tensorrt.builder import build_engine, build_settings
from mwr.runtime.backends.tensorrt.library import Library
from tests.export.packing.test_command import ranks_of_both
from tests.full.conftest import OFFICIAL
from tests.support import UTK, json_lines, mwr, needs_data, run, small_and_long

pytestmark = [pytest.mark.slow, needs_data]


def rows_of(name):
    return list(csv.DictReader((OFFICIAL / name).read_text().splitlines()))


def test_the_ranks_of_every_stage(utk):
    rows = rows_of("expected.csv")
    with Predictor(utk, "cpu", precision="fp32") as model:
        found = model.predict_batch(UTK / "utk" / row["filename"] for row in rows)
    same = [
        (each.initial_rank, each.global_rank, each.rank)
        == (int(row["initial"]), int(row["global"]), int(row["local"]))
        for each, row in zip(found, rows, strict=True)
    ]
    assert sum(same) >= 0.99 * len(rows) > 0


@small_and_long("case", (5, 1), (200, 64))
def test_the_ranks_through_the_tensorrt_backend(utk, card, case):
    """Real cuda-bindings over the strict driver. ONNX Runtime does the engines' arithmetic."""
    rows = rows_of("expected.csv")[: case[0]]
    options = {"backend": "tensorrt-rtx", "precision": "fp32", "max_batch": case[1]}
    with Predictor(utk, "cuda", **options) as model:
        found = model.predict_batch([UTK / "utk" / row["filename"] for row in rows], columns=True)
        assert model.max_batch == case[1]
    assert found.rank.tolist() == [int(row["local"]) for row in rows]


def test_real_engines_need_under_3_gb(utk, caplog):
    """From the figures that TensorRT for RTX logs while it builds them, and our own buffers."""
    pytest.importorskip("tensorrt_rtx")
    caplog.set_level(logging.DEBUG, "mwr")
    library, bundle = Library("tensorrt-rtx"), Bundle(utk)
    plans = plan_encoders(bundle, bundle.variants("cuda", "fp16", ["fp16"])[0], 64)
    weights, scratch = {}, {}
    for graph in {graph for plan in plans for graph in plan.graphs}:
        caplog.clear()
        build_engine(library, build_settings(library, None), graph, bytearray())
        figures = {k: int(n) for k, n in re.findall(r"Total (.*) Memory: (\d+)", caplog.text)}
        weights[graph] = figures["Weights"] + figures["Device Persistent"]
        scratch[graph] = figures["Activation"]
    shared = sum(max(map(scratch.get, plan.graphs)) for plan in plans)
    images = (2 * 64 + sum(plan.gathered[-1] for plan in plans)) * 224 * 224 * 3
    print(f"{len(weights)} engines: {sum(weights.values()):,} + {shared:,} + {images:,} bytes")
    assert 10**9 < sum(weights.values()) + shared + images < 3 * 10**9


def test_the_pairs(utk):
    ours = {
        (each.name, w.lower, w.upper, w.lower_reference.file, w.upper_reference.file)
        for each in Bundle(utk).manifest.method.regressors
        for w in each.windows
    }

    def pair(row):
        return (digest(UTK / "utk" / row[f"{end}_filename"]) for end in ("lower", "upper"))

    theirs = {
        (r["regressor"], int(r["lower"]), int(r["upper"]), *pair(r)) for r in rows_of("pairs.csv")
    }
    assert len(ours & theirs) >= 0.98 * len(theirs) > 0


@small_and_long("count", 2, 20)
def test_the_packed_file(utk, tmp_path, count):
    paths = [UTK / "utk" / row["filename"] for row in rows_of("expected.csv")[:count]]
    mwr("pack", utk, "--to", "onnx", "--out", tmp_path / "utk.onnx", "--check", paths[0])
    ranks, _, expected = ranks_of_both(utk, tmp_path / "utk.onnx", paths, precision="fp32")
    assert ranks.tolist() == [each.rank for each in expected]


def test_predict_with_no_pytorch(utk, light):
    row, command = rows_of("expected.csv")[0], light / "mwr"
    image, fp32 = UTK / "utk" / row["filename"], ("--precision", "fp32")
    lines = run(command, "predict", utk, image, *fp32, "--format", "jsonl", cwd=light).stdout
    assert json_lines(lines)[0]["rank"] == int(row["local"])


@pytest.mark.long
def test_bench_and_build_with_no_pytorch(utk, light):
    command = light / "mwr"
    quick = ("--batch", 1, "--no-start-up", "--format", "json")
    results = json.loads(run(command, "bench", utk, *quick, cwd=light).stdout)["results"]
    assert {each["precision"] for each in results} == {"fp32", "fp16"}
    assert "Built 24 engines" in run(command, "build", utk, "--max-batch", 1, cwd=light).stdout
