"""What releases wrote. Each archive has a run, its bundle and a killed job, in one format."""

import csv
import json
import shutil
import sys
from pathlib import Path

import pytest

import mwr
from tests.support import DATA, ROOT, json_lines, run

PROGRAM = DATA.parent / "released" / "program.py"
ARCHIVES = sorted(Path(__file__).parent.glob("format-*.tar.xz"))
SETTINGS = {"backbone": "mini", "size": 32, "features": 8, "hidden": 8, "lr": 0, "head_lr": 0.01}


def unpacked(archive, folder):
    shutil.unpack_archive(archive, folder)
    for table in [*folder.rglob("*.csv"), folder / "recorded.jsonl"]:
        table.write_bytes(table.read_bytes().replace(b"HERE", bytes(folder)))
    return folder


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name[:8])
def here(request, tmp_path):
    return unpacked(request.param, tmp_path)


@pytest.fixture
def recorded(here):
    return json_lines((here / "recorded.jsonl").read_text())


def test_a_bundle_gives_its_recorded_results(here, recorded):
    found = mwr.batch.predict(here / "model.mwr", [here / "images"], device="cpu").rows
    assert len({row["rank"] for row in recorded}) > 2
    for ours, theirs in zip(found, recorded, strict=True):
        assert {key: ours[key] for key in theirs} == pytest.approx(theirs, abs=1e-3)


def test_a_job_goes_on_in_its_own_columns(here, recorded):
    header = (here / "job.csv").read_text().splitlines()[0]
    mwr.batch.predict(here / "model.mwr", [here / "images"], out=here / "job.csv", resume=True)
    lines = (here / "job.csv").read_text().splitlines()
    assert lines[0] == header
    assert [(row["source"], int(row["rank"])) for row in csv.DictReader(lines)] == [
        (row["source"], row["rank"]) for row in recorded
    ]


def test_a_run_exports_and_resumes(here, recorded):
    mwr.export.export(here / "run", here / "again.mwr", precision="fp32")
    found = mwr.batch.predict(here / "again.mwr", [here / "images"], device="cpu").rows
    assert [row["rank"] for row in found] == [row["rank"] for row in recorded]
    epochs = mwr.train.train(here / "images", here / "run", epochs=31, device="cpu", **SETTINGS)
    assert len(epochs) == 31
    assert json.loads((here / "run" / "run.json").read_text())["settings"]["head_rate"] == 0.01


@pytest.mark.slow
@pytest.mark.skipif(not PROGRAM.exists(), reason="../shared/released is absent")
def test_a_program_of_the_last_release():
    assert "all work" in run(sys.executable, PROGRAM, cwd=ROOT).stdout


def test_a_trace_names_the_references_that_the_bundle_knows(here):
    with mwr.Predictor(here / "model.mwr", "cpu") as model:
        found = model.predict(here / "images" / "3" / "0.jpg", trace=True)
    assert (here / "images" / str(found.trace[0].lower) / found.trace[0].lower_file).is_file()
    assert len(found.nearest) == 5 and any(each.file for each in found.nearest)
