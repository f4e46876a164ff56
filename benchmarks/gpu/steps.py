"""The steps, in order. Each returns what it found, with `failed` if that is wrong."""

import csv
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from subprocess import run
from typing import Any
from xml.etree import ElementTree

import mwr
from benchmarks.gpu.frames import frames
from benchmarks.gpu.job import DATA, ROOT, Job, need, need_backend
from benchmarks.gpu.models import export_shared, export_six, references, train_and_export
from benchmarks.gpu.profiling import profile

Found = dict[str, Any]

_OF_THE_PAPER = ("six", "shared")


def tests(job: Job) -> Found:
    need("pytest", "hypothesis", "filelock", "torch")
    report, file = job.folder / "tests.xml", "tests/runtime/backends/test_on_a_gpu.py"
    options = ["--simulate-gpu", "-k", "rtx and bindings"] if job.rehearsal else []
    options += [f"--junitxml={report}", f"--made={job.folder / 'fixtures'}"]
    report.unlink(missing_ok=True)
    status = run([sys.executable, "-m", "pytest", file, *options], cwd=ROOT).returncode
    outcomes: dict[str, list[str]] = {"passed": [], "skipped": [], "failure": [], "error": []}
    for case in ElementTree.parse(report).iter("testcase"):
        other = next((each for each in case if each.tag in outcomes), None)
        why = "" if other is None else f": {other.get('message')}"
        outcomes["passed" if other is None else other.tag].append(f"{case.get('name')}{why}")
    wrong = outcomes["failure"] + outcomes["error"]
    failed = bool(status) or not outcomes["passed"]
    summary = f"{len(outcomes['passed'])} passed, {len(outcomes['skipped'])} skipped"
    summary += f", {len(wrong)} failed. The first is {wrong[0]}" if wrong else ""
    return outcomes | {"failed": failed, "summary": summary}


def check(job: Job) -> Found:
    with job.card():
        options: Found = {"seconds": job.seconds, "max_batch": job.batch}
        found = mwr.bench.check(
            ROOT / "models" / "ages.mwr", [references(job)[1]], cache_dir=job.engines, **options
        )
    rows = [row for row in found["results"] if row["device"] != "cpu"]
    wrong = sorted({row["backend"] for row in rows if not row["agrees"]})
    summary = f"{sum(row['agrees'] for row in rows)} of {len(rows)} GPU runs agree with the CPU"
    summary += f", but not those of {', '.join(wrong)}" if wrong else ""
    return found | {"failed": not (rows and found["agrees"]), "summary": summary}


def speed(job: Job, model: str, backend: str) -> Found:
    """What `mwr bench` gives, and the time to the first result with the cache as it is."""
    bundle, images = job.bundle(model), references(job)[1]
    options: Found = {"device": "cuda", "backend": backend, "cache_dir": job.engines}
    timing: Found = {"batch": job.batch if model == "shared" else (1, job.batch), "start_up": False}
    timing |= {"seconds": job.seconds, "precision": "auto" if model == "shared" else "fp16"}
    options["aligned"] = True
    with job.card():
        need_backend(backend)
        starts = [_first_result(bundle, options | {"max_batch": job.batch}) for _ in range(2)]
        baselines = bool(find_spec("torch")) and not job.rehearsal and model in _OF_THE_PAPER
        found = mwr.bench.bench(bundle, [images], baselines=baselines, **timing, **options)
    if job.rehearsal and model in _OF_THE_PAPER:
        timing |= {"device": "cpu", "batch": 1, "baselines": True, "compile": False}
        found["baselines"] = mwr.bench.bench(bundle, [images], **timing)["baselines"]
    return found | {"first_result_seconds": starts[0], "cached_first_result_seconds": starts[1]}


def _first_result(bundle: Path, options: Found) -> float:
    start = time.perf_counter()
    with mwr.Predictor(bundle, **options) as model:
        model.predict(model.input_buffer(1)[0], prepared=True)
        return time.perf_counter() - start


def ranks(job: Job) -> Found:
    """Six VGG16 in FP32 on TensorRT, beside the authors' code, or with stand-ins beside the CPU."""
    bundle, images = job.bundle("six"), references(job)[1]
    if job.stand_ins:
        files, whose = sorted(images.glob("*-0.png")), "the CPU's"
        with mwr.Predictor(bundle, "cpu", precision="fp32") as model:
            expected = model.predict_batch(files, columns=True).rank.tolist()
    else:
        rows = [*csv.DictReader((DATA / "official" / "expected.csv").read_text().splitlines())]
        files, whose = [images / row["filename"] for row in rows], "the authors'"
        expected = [int(row["local"]) for row in rows]
    options: Found = {"precision": "fp32", "cache_dir": job.engines, "max_batch": 4}
    with job.card():
        backend = "tensorrt-rtx" if find_spec("tensorrt_rtx") else "tensorrt"
        need(backend.replace("-", "_"))
        with mwr.Predictor(bundle, "cuda", backend=backend, **options) as model:
            same = int(sum(model.predict_batch(files, columns=True).rank == expected))
    summary = f"{same} of {len(files)} final ranks equal {whose}, with {backend} in FP32"
    return {"failed": same < 0.97 * len(files), "summary": summary}


def train(job: Job) -> Found:
    found = train_and_export(job, "trained", job.torch_device, ("fp16",), epochs=3, lr=2e-4)
    return found | {"summary": f"3 epochs and an export on {job.torch_device}"}


# The seconds for each backend. TensorRT itself times its kernels while it builds.
_PLANNED = {
    "frames": (60, 110, 20),
    "small": (10, 15, 10),
    "large": (70, 60, 15),
    "six": (80, 110, 45),
    "shared": (35, 70, 25),
}


def _on_each_backend(*kinds: str) -> dict[str, tuple[Callable[[Job], Found], int]]:
    return {
        f"{kind}-{backend}": (
            partial(frames if kind == "frames" else partial(speed, model=kind), backend=backend),
            _PLANNED[kind][number],
        )
        for number, backend in enumerate(("tensorrt-rtx", "tensorrt", "onnxruntime"))
        for kind in kinds
    }


STEPS: dict[str, tuple[Callable[[Job], Found], int]] = {
    "tests": (tests, 170),
    "check": (check, 65),
    **_on_each_backend("frames", "small", "large"),
    "export-six": (export_six, 80),
    "export-shared": (export_shared, 50),
    **_on_each_backend(*_OF_THE_PAPER),
    "ranks": (ranks, 40),
    "train": (train, 40),
    "profile": (profile, 20),
}
"""Each with the seconds that are planned for it, which make twenty minutes."""
