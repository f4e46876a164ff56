"""The processor that this runs on."""

import math
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

CGROUP = Path("/sys/fs/cgroup")
# Where versions 2 and 1 of Linux's control groups keep a quota of CPU time, and its period.
_QUOTAS = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))


_limits: list[int] = []


@contextmanager
def at_most_cores(most: int | None) -> Iterator[None]:
    """Within it, the process counts no more cores than that."""
    _limits.append(limit := most or usable_cores())
    try:
        yield
    finally:
        _limits.remove(limit)


def usable_cores() -> int:
    return min([_allowed_cores(), *_limits])


def _allowed_cores() -> int:
    """The cores that this process may use, which in a container can be few of the machine's."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    for files in _QUOTAS:
        with suppress(OSError, ValueError):  # Without a limit, version 2 says "max".
            quota, period = map(int, " ".join((CGROUP / f).read_text() for f in files).split())
            if quota > 0:
                return min(cores or 1, math.ceil(quota / period))
    return cores or 1


def processor_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    return named[1] if named else platform.processor() or platform.machine()
