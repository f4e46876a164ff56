"""What `mwr serve` costs beside `mwr predict`, and how it bears bad requests and overload.

python -m benchmarks.serving BUNDLE CROPS [--quick]

CROPS is a folder of JPEG files. The clients run in this process, against a server on loopback.
--quick measures only the CPU time and the wait beside a crowd, on fewer files.
"""

import asyncio
import io
import json
import re
import resource
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from PIL import Image

from mwr.machine import processor_name

CLIENTS, IMAGES, QUICK_IMAGES, ROUNDS, REQUESTS = 16, 1000, 300, 3, 20_000
MWR = (sys.executable, "-m", "mwr")


class Client:
    """HTTP by hand, since a library's client would take as much of the CPU as the server."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._line: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def send(self, body: bytes, length: int | None = None) -> asyncio.StreamReader:
        self._line = self._line or await asyncio.open_connection("127.0.0.1", self._port)
        head = (
            f"POST /predict HTTP/1.1\r\nHost: here\r\nContent-Length: {length or len(body)}\r\n\r\n"
        )
        self._line[1].write(head.encode() + body)
        return self._line[0]

    async def post(self, body: bytes, length: int | None = None) -> tuple[int, Any]:
        reader = await self.send(body, length)
        head = await reader.readuntil(b"\r\n\r\n")
        content = await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
        return int(head.split()[1]), json.loads(content)

    def close(self) -> None:
        if self._line:
            self._line[1].close()
        self._line = None


def together(
    port: int, clients: int, count: int, work: Callable[[Client, int], Awaitable[None]]
) -> float:
    """Each client takes the next number when it has its reply. Returns the seconds."""
    numbers, start = iter(range(count)), time.perf_counter()

    async def one(client: Client) -> None:
        for number in numbers:
            await work(client, number)
        client.close()

    async def everyone() -> None:
        await asyncio.gather(*(one(Client(port)) for _ in range(clients)))

    asyncio.run(everyone())
    return time.perf_counter() - start


def predict(bundle: str, files: list[Path]) -> tuple[float, list[float]]:
    """The process's CPU seconds, and each file's value."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [*MWR, "predict", bundle, *map(str, files), "--device=cpu", "--format=jsonl"]
    lines = subprocess.check_output(command, stderr=subprocess.DEVNULL).splitlines()
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return seconds, [json.loads(line)["value"] for line in lines]


class Trial:
    def __init__(
        self, port: int, server: psutil.Process, files: list[Path], values: list[float]
    ) -> None:
        self.port, self.server, self.values = port, server, values
        self.bodies = [path.read_bytes() for path in files]

    async def _good(self, client: Client, number: int) -> str:
        status, reply = await client.post(self.bodies[number % len(self.bodies)])
        if (
            status == 200
            and abs(reply["predictions"][0]["value"] - self.values[number % len(self.bodies)])
            > 0.01
        ):
            return "another result"
        return str(status)

    def load(self, clients: int, count: int) -> dict[str, Any]:
        seconds, outcomes, before = [], Counter[str](), sum(self.server.cpu_times()[:2])

        async def work(client: Client, number: int) -> None:
            start = time.perf_counter()
            outcomes[outcome := await self._good(client, number)] += 1
            if outcome == "200":
                seconds.append(time.perf_counter() - start)

        whole = together(self.port, clients, count, work)
        p50, p99 = np.percentile(seconds, [50, 99]) * 1000
        return {
            "cpu_ms": 1000 * (sum(self.server.cpu_times()[:2]) - before) / count,
            "offered_per_second": count / whole,
            "per_second": len(seconds) / whole,
            "p50_ms": p50,
            "p99_ms": p99,
            "outcomes": outcomes,
        }

    def beside_a_crowd(self) -> dict[str, Any]:
        """One client sends a photo of 16 by 16 faces, and another sends crops until it is done."""
        photo, saved = Image.new("RGB", (16 * 64, 16 * 64)), io.BytesIO()
        for number, body in enumerate(self.bodies[:256]):
            face = Image.open(io.BytesIO(body)).resize((56, 56))
            photo.paste(face, (number % 16 * 64 + 4, number // 16 * 64 + 4))
        photo.save(saved, "JPEG", quality=90)
        faces, waits = list[Any](), list[float]()

        async def work(client: Client, number: int) -> None:
            if not number:
                faces.extend((await client.post(saved.getvalue()))[1]["predictions"])
            while not faces:
                start = time.perf_counter()
                await client.post(self.bodies[0])
                waits.append(1000 * (time.perf_counter() - start))

        whole = together(self.port, 2, 2, work)
        return {"faces": len(faces), "crowd_ms": 1000 * whole, "longest_wait_ms": max(waits)}

    def soak(self) -> dict[str, Any]:
        """Every tenth request is no image, a cut one, too large, or given up half-way."""
        outcomes, memory = Counter[str](), []

        async def work(client: Client, number: int) -> None:
            body, kind = self.bodies[number % len(self.bodies)], number // 10 % 4
            if number % 2000 == 1999:
                memory.append(round(self.server.memory_info().rss / 1e6))
            if number % 10:
                outcomes[await self._good(client, number)] += 1
            elif kind < 2:
                outcomes[str((await client.post((body[::-1], body[:1500])[kind]))[0])] += 1
            else:
                if kind == 2:
                    outcomes[str((await client.post(body, 10**9))[0])] += 1
                else:
                    await client.send(body[:500], len(body))
                    outcomes["given up"] += 1
                client.close()

        together(self.port, CLIENTS, REQUESTS, work)
        return {"outcomes": outcomes, "memory_mb": memory}


def measure(bundle: str, files: list[Path], quick: bool) -> dict[str, Any]:
    command = [*MWR, "serve", bundle, "--device=cpu", "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            said = next(line for line in server.stderr or () if "Serving" in line)
            port = int(re.findall(r":(\d+)/", said)[0])
            trial = Trial(port, psutil.Process(server.pid), files, predict(bundle, files)[1])
            trial.load(CLIENTS, 200)
            rounds = []
            for _ in range(ROUNDS):
                # Less a process of one image, so that the start does not count.
                seconds = predict(bundle, files)[0] - predict(bundle, files[:1])[0]
                own = {"predict_cpu_ms": 1000 * seconds / (len(files) - 1)}
                rounds.append(own | trial.load(CLIENTS, len(files)))
            rounds.sort(key=lambda each: each["cpu_ms"] / each["predict_cpu_ms"])
            found = {
                "hardware": processor_name(),
                "clients": rounds[ROUNDS // 2],
                "alone": trial.load(1, 200),
                "crowd": trial.beside_a_crowd(),
            }
            if quick:
                return found
            return found | {
                "soak": trial.soak(),
                "overload": trial.load(600, REQUESTS),
                "after": trial.load(CLIENTS, IMAGES),
            }
        finally:
            server.terminate()


if __name__ == "__main__":
    is_quick = sys.argv[3:] == ["--quick"]
    crops = sorted(Path(sys.argv[2]).glob("*.jpg"))[: QUICK_IMAGES if is_quick else IMAGES]
    print(json.dumps(measure(sys.argv[1], crops, is_quick), indent=1))
