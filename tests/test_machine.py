import os
from functools import partial
from io import StringIO

import pytest

from mwr import Predictor, machine
from mwr.faces.options import DETECTOR_GRAPH
from mwr.networks.options import ThreadsOption
from mwr.onnx_runtime import cpu_session

PERIOD = {"cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "20000 100000\n"}, 1),
        ({"cpu.max": "9900000 100000\n"}, 64),
        (PERIOD | {"cpu/cpu.cfs_quota_us": "-1\n"}, 64),
        (PERIOD | {"cpu/cpu.cfs_quota_us": "400000\n"}, 4),
    ],
)
def test_a_containers_quota_limits_the_cores(files, cores, monkeypatch):
    files = {f"/sys/fs/cgroup/{name}": text for name, text in files.items()}
    monkeypatch.setattr(os.path, "exists", files.__contains__)
    monkeypatch.setattr("loky.backend.context.open", lambda n: StringIO(files[n]), raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert machine.usable_cores() == cores


@pytest.mark.parametrize(
    ("text", "threads"), [("3", 3), (" 4,2", 4), ("", None), ("0", None), ("-1", None), ("a", None)]
)
def test_omp_num_threads(text, threads, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", text)
    assert machine.omp_threads() == threads


def threads_of(session):
    return session.get_session_options().intra_op_num_threads


@pytest.mark.parametrize(("given", "threads"), [(None, 3), (2, 2)])
def test_it_is_a_predictors_default(given, threads, bundle, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    with Predictor(bundle, "cpu", threads=given) as model:
        assert model.threads == threads_of(model.backend.encoders[0]) == threads
        assert model.setup.hardware.endswith(f", {threads} threads")


@pytest.mark.parametrize(("given", "threads", "cores"), [(None, 1, 999), (3, 3, 3)])
def test_it_is_the_default_of_training_and_export(given, threads, cores, monkeypatch, request):
    torch = pytest.importorskip("torch")
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(1)  # As it does itself, when it is imported.
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(machine, "cpu_count", lambda: 999)
    monkeypatch.setattr(os, "cpu_count", lambda: 999)
    with ThreadsOption(threads=given).limited():
        assert torch.get_num_threads() == threads_of(cpu_session(DETECTOR_GRAPH)) == threads
        assert machine.usable_cores() == cores
    assert torch.get_num_threads() == 1
