"""The rehearsal of `make gpu`, so that it still works on the day that a card is there."""

import json
import os
import subprocess
import sys

import pytest

from benchmarks.gpu.steps import STEPS
from tests.support import ROOT, run

pytestmark = pytest.mark.slow
COMMAND = (sys.executable, "-m", "benchmarks.gpu")


def statuses(folder):
    found = {name: folder / f"{name}.json" for name in STEPS}
    return {n: json.loads(path.read_text())["status"] for n, path in found.items() if path.exists()}


def test_every_step_passes_once_and_leaves_no_figure(card, tmp_path, bundle, six):
    (tmp_path / "fixtures").symlink_to(bundle.parent)
    command = ("make", "--silent", "gpu", "REHEARSE=1", f"OUT={tmp_path}")
    options = {"cwd": ROOT, "env": os.environ | {"DATA": str(tmp_path / "absent")}}
    before = run("git", "status", "--porcelain", cwd=ROOT).stdout
    first, again = (run(*command, **options) for _ in range(2))
    assert statuses(tmp_path) == dict.fromkeys(STEPS, "passed")
    assert (again.stdout, again.stderr) == (first.stdout, "")
    assert "fp16, batch 4: ? fps" in first.stdout and "stand-in weights" in first.stdout
    assert run("git", "status", "--porcelain", cwd=ROOT).stdout == before
    assert sum(seconds for _, seconds in STEPS.values()) == 20 * 60


def test_a_step_that_fails_or_lacks_something_does_not_stop_the_next(tmp_path):
    def attempt(*arguments):
        command = (*COMMAND, "--rehearse", f"--out={tmp_path}", *arguments)
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    late = attempt("export-six", "train", "--patience", "0.0001")
    assert late.returncode == 1 and late.stdout.count("passed its limit") == 2
    assert "export-six has not passed" in attempt("ranks").stdout
    assert statuses(tmp_path) == {"export-six": "failed", "train": "failed", "ranks": "skipped"}
