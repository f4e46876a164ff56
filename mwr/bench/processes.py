"""What a whole `mwr predict` process costs, for one image and for ten times more."""

import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from typing import Any

from mwr.errors import MWRError

# A process inherits its parent's peak memory, so a small one stands between.
_LAUNCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(json.dumps([seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6]))
sys.exit(status)
"""


def process_costs(
    bundle: str, files: Sequence[str], counts: Sequence[int], options: Mapping[str, Any]
) -> list[dict[str, float]]:
    """The first count runs three times, and gives its median."""
    command = [sys.executable, "-c", _LAUNCHER, sys.executable, "-m", "mwr", "predict"]
    for name, value in options.items():
        if value:
            command.append(f"--{name.replace('_', '-')}" + f"={value}" * (value is not True))
    costs: list[dict[str, float]] = []
    for count in counts:
        whole = [*command, "--", bundle, *islice(cycle(files), count)]
        runs = sorted(_run(whole) for _ in range(1 if costs else 3))
        seconds, megabytes = runs[len(runs) // 2]
        costs.append({"images": count, "seconds": seconds, "peak_host_mb": megabytes})
    return costs


def _run(command: list[str]) -> list[float]:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        cause = (done.stderr.strip().splitlines() or ["it was killed"])[-1]
        raise MWRError(f"mwr predict could not be timed ({cause}): add --no-start-up")
    return list(json.loads(done.stdout))
