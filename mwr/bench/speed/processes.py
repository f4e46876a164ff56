"""What a whole `mwr predict` process costs, for one image and for ten times more."""

import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from operator import itemgetter
from typing import Any

from mwr.errors import MWRError

# A process inherits its parent's peak memory, so a small one stands between.
_LAUNCHER = """
import json, subprocess, sys, time
start, megabytes = time.perf_counter(), None
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
seconds = time.perf_counter() - start
if sys.platform != "win32":  # Windows keeps no record of a finished process's memory.
    import resource
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    megabytes = peak * (1 if sys.platform == "darwin" else 1024) / 1e6
print(json.dumps([seconds, megabytes]))
sys.exit(status)
"""
# Arguments come through stdin, since a command line on Windows cannot hold a thousand names.
_MWR = "import json, sys; from mwr.cli import main; main(json.load(sys.stdin))"


def process_costs(
    bundle: str,
    files: Sequence[str],
    counts: Sequence[int],
    options: Mapping[str, Any],
    repeats: int = 3,
) -> list[dict[str, Any]]:
    """The first count runs `repeats` times, and gives its median."""
    flags = [
        f"--{name.replace('_', '-')}" + f"={value}" * (value is not True)
        for name, value in options.items()
        if value
    ]
    costs: list[dict[str, Any]] = []
    for count in counts:
        arguments = ["predict", *flags, "--", bundle, *islice(cycle(files), count)]
        runs = sorted((_run(arguments) for _ in range(1 if costs else repeats)), key=itemgetter(0))
        seconds, megabytes = runs[len(runs) // 2]
        costs.append({"images": count, "seconds": seconds, "peak_host_mb": megabytes})
    return costs


def _run(arguments: list[str]) -> list[Any]:
    command = [sys.executable, "-c", _LAUNCHER, sys.executable, "-c", _MWR]
    done = subprocess.run(
        command, input=json.dumps(arguments), capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        cause = (done.stderr.strip().splitlines() or ["it was killed"])[-1]
        raise MWRError(f"mwr predict could not be timed ({cause}): add --no-start-up")
    return list(json.loads(done.stdout))
