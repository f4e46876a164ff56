"""`mwr watch` on live cameras: how soon it decides and comes back, and whether it grows.

python -m benchmarks.watching DATA > benchmarks/watching.json

DATA holds appa-real/, aaf/ and footage/. It needs mediamtx, and takes twenty minutes.
"""

import json
import random
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil

import mwr
from benchmarks import scenes
from benchmarks.cameras import Mediamtx, publishing
from mwr.machine import processor_name, usable_cores

FPS, VISIT, STAY, SECONDS, OUTAGES, PATIENCE, PEOPLE = 15, 5, 4, 60, 13, 30, 96


def visitors(data: Path, folder: Path) -> Path:
    """A new person every five seconds, who stays for four."""
    people = random.Random(0).sample(scenes.validation(data), PEOPLE)
    photos = [scenes.as_photo(each, 200) for each in people]
    rooms = scenes.round_and_round(scenes.empty_room(data, scenes.HD), PEOPLE * VISIT * FPS)
    frames = (
        scenes.standing(
            room, photos[n // FPS // VISIT] if n / FPS % VISIT < STAY else None, n / FPS
        )
        for n, room in enumerate(rooms)
    )
    return scenes.write_clip(folder / "visitors.mp4", frames, FPS)


def first_usable_views(clip: Path) -> dict[int, float]:
    """For each visitor who has one: the seconds to their first frame with no doubt."""
    found: dict[int, float] = {}
    with mwr.Predictor(scenes.AGES) as model:
        for frame in model.predict_video(clip):
            if any(not each.doubt for each in frame):
                found.setdefault(frame.frame // FPS // VISIT, frame.frame % (FPS * VISIT) / FPS)
    return found


@dataclass
class Watched:
    server: Mediamtx
    began: dict[str, float]
    """When each camera's clip began."""
    process: psutil.Process
    events: list[dict[str, Any]] = field(default_factory=list)
    """Each with the time at which it was `heard`."""

    def all_up(self, since: float) -> float:
        """Wait for that, and return how long it took."""
        while time.monotonic() < since + PATIENCE:
            ups = [e for e in list(self.events) if e["event"] == "up" and e["heard"] > since]
            if {each["source"] for each in ups} == self.began.keys():
                return float(ups[-1]["heard"] - since)
            time.sleep(0.05)
        raise TimeoutError(f"only {len(ups)} cameras came up")


@contextmanager
def watched(clip: Path, cameras: int, *options: str) -> Iterator[Watched]:
    """The cameras take their turns evenly. They and their server share the machine's cores."""
    with ExitStack() as stack:
        stack.callback((server := Mediamtx(clip.parent)).stop)
        server.start()
        start = time.monotonic()
        apart = (PEOPLE + 1) * VISIT / cameras
        began = {server.address(f"till{n}"): start - n * apart for n in range(cameras)}
        for address, own in began.items():
            stack.enter_context(publishing(clip, address, FPS, own))
        command = [
            sys.executable,
            "-m",
            "mwr",
            "watch",
            str(scenes.AGES),
            *began,
            "--at-least",
            "25",
        ]
        process = stack.enter_context(
            subprocess.Popen([*command, *options], stdout=subprocess.PIPE)
        )
        run = Watched(server, began, psutil.Process(process.pid))
        heard = (json.loads(line) | {"heard": time.monotonic()} for line in process.stdout or ())
        (reader := threading.Thread(target=run.events.extend, args=(heard,))).start()
        stack.callback(reader.join)
        stack.callback(process.terminate)
        run.all_up(start)
        yield run


def decisions(clip: Path, usable: dict[int, float], cameras: int, *options: str) -> dict[str, Any]:
    """Each delay is from when the first usable view was sent, to when the line was read."""
    with watched(clip, cameras, *options) as run:
        start, used = time.monotonic(), sum(run.process.cpu_times()[:2])
        time.sleep(SECONDS + VISIT)
        cores = (sum(run.process.cpu_times()[:2]) - used) / (SECONDS + VISIT)
        decided = [each for each in run.events if each["event"] == "decided"]
    visits, delays = Counter[Any](), []
    for each in decided:
        visit, delay = divmod(each["heard"] - run.began[each["source"]], VISIT)
        if start < each["heard"] - delay < start + SECONDS:
            visits[each["source"], visit] += 1
            if (first := usable.get(int(visit) % PEOPLE)) is not None:
                delays.append(delay - first)
    return {
        "cameras": cameras,
        "options": options,
        "visits": cameras * SECONDS // VISIT,
        "decided_once": sum(count == 1 for count in visits.values()),
        "decided_again": sum(count > 1 for count in visits.values()),
        "with_a_usable_view": len(delays),
        "median": statistics.median(delays),
        "p95": float(np.percentile(delays, 95)),
        "cores": cores,
    }


def endurance(clip: Path, cameras: int) -> dict[str, Any]:
    """The server is stopped or stalled, in turn, for so long that every camera goes down."""
    returns, megabytes, files = [], [], []
    with watched(clip, cameras) as run:
        start = time.monotonic()
        for outage in range(OUTAGES):
            run.server.stall() if outage % 2 else run.server.stop()
            time.sleep(7 if outage % 2 else 2)
            run.server.start()
            returns.append(run.all_up(time.monotonic()))
            time.sleep(start + (outage + 1) * 10 * SECONDS / OUTAGES - time.monotonic())
            megabytes.append(round(run.process.memory_info().rss / 1e6))
            files.append(run.process.num_fds())
    found = {"reconnections": OUTAGES * cameras, "slowest_return": max(returns)}
    return found | {"megabytes": megabytes, "open_files": files}


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        clip = visitors(Path(sys.argv[1]), Path(scratch))
        usable, runs = first_usable_views(clip), [(8,), (8, "--confirm", "ages-large"), (16,)]
        result = {
            "hardware": f"{processor_name()}, {usable_cores()} cores",
            "decisions": [decisions(clip, usable, *each) for each in runs],  # type: ignore[arg-type]
            "endurance": endurance(clip, 8),
        }
    print(json.dumps(result, indent=1))
