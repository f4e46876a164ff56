import os
from io import StringIO

import pytest

from mwr import machine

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
