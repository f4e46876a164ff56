"""Where one batch's time goes, on the host and on the card."""

import cProfile
import time
from typing import Any

import mwr
from benchmarks.gpu.job import Job, need
from benchmarks.gpu.models import references

_SHOWN = 25


def profile(job: Job) -> dict[str, Any]:
    """PyTorch's profiler sees every kernel of the process, also those of TensorRT."""
    need("torch")
    from torch import profiler

    bundle, files = job.bundle("six"), sorted(references(job)[1].glob("*g"))
    kind = profiler.ProfilerActivity.CPU if job.rehearsal else profiler.ProfilerActivity.CUDA
    with (
        job.card(),
        mwr.Predictor(bundle, "cuda", max_batch=job.batch, cache_dir=job.engines) as model,
    ):
        batch = model.input_buffer()
        some = files[:: max(1, len(files) // len(batch))]
        for row, file in zip(batch, some, strict=False):
            row[:] = model.manifest.preprocessing(mwr.load_image(file))

        def rank() -> float:
            start = time.perf_counter()
            model.predict_batch(batch, prepared=True, columns=True)
            return 1000 * (time.perf_counter() - start)

        plain_ms = min(rank() for _ in range(5))
        with cProfile.Profile() as host:
            rank()
        with profiler.profile(activities=[kind]) as device:
            rank()
    device.export_chrome_trace(str(job.folder / "profile-trace.json"))
    kernels = {each.key: each.self_device_time_total / 1000 for each in device.key_averages()}
    functions = {str(getattr(e.code, "co_name", e.code)): e.inlinetime for e in host.getstats()}
    return {
        "setup": str(model.setup),
        "batch_ms": plain_ms,
        "device_ms": sum(kernels.values()),
        "kernels_ms": _longest(kernels),
        "host_ms": _longest({name: 1000 * seconds for name, seconds in functions.items()}),
    }


def _longest(times: dict[str, float]) -> dict[str, float]:
    return dict(sorted(times.items(), key=lambda each: -each[1])[:_SHOWN])
