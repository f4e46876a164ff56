"""The command's own process: its stdout, and its environment."""

import csv
import io
import os
import shutil
import sys

import pytest

from mwr.cli import main
from tests.support import run

NAME = "日本 é.png"


@pytest.fixture
def on_windows(bundle, pictures, tmp_path, monkeypatch):
    """Predict into a pipe as Python opens it on a western Windows. Returns the bytes."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(pictures[0], NAME)

    def predict(*options):
        pipe = io.TextIOWrapper(io.BytesIO(), "cp1252", newline="\r\n")
        monkeypatch.setattr(sys, "stdout", pipe)
        main(["predict", str(bundle), NAME, *options], standalone_mode=False)
        return pipe.buffer.getvalue()

    return predict


def test_csv_in_a_pipe_is_csv_in_a_file(on_windows, tmp_path):
    piped = on_windows("--format", "csv")
    on_windows("--out", "out.csv")
    assert piped == (tmp_path / "out.csv").read_bytes() and b"\r\r" not in piped
    assert [row["source"] for row in csv.DictReader(piped.decode().splitlines())] == [NAME]


def test_a_table_escapes_what_the_pipe_cannot_hold(on_windows):
    assert "\\u65e5\\u672c é.png" in on_windows().decode("cp1252")


def test_telemetry_is_off_before_onnx_runtime_is_imported():
    script = """
import os, sys
from mwr.cli import main

def watch(event, arguments):
    if event == "import" and arguments[0].startswith("onnxruntime.capi"):
        seen.add(os.environ.get("ORT_DISABLE_TELEMETRY"))

seen = set()
sys.addaudithook(watch)
main(["info"], standalone_mode=False)
assert seen == {"1"}, seen
"""
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    assert "onnxruntime on cpu works" in run(sys.executable, "-c", script, env=environment).stdout
