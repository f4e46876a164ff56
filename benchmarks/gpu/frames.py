"""Whole photos and a 1080p clip with `ages`, with the search on the card and on the CPU."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import mwr
from benchmarks.gpu.job import DATA, ROOT, Job, need, need_backend
from mwr.faces.drawn import drawn_face
from mwr.faces.yunet import YuNet

Faces = list[mwr.Prediction]
_LEAST_FOUND, _MOST_YEARS = 0.99, 0.3


def frames(job: Job, backend: str) -> dict[str, Any]:
    need("av", "onnxruntime")
    from tests.clips import scene, write_clip

    photos: list[Any] = [] if job.stand_ins else sorted((DATA / "fgnet").glob("*.JPG"))
    drawn = Image.alpha_composite(Image.new("RGBA", (240, 240), "grey"), drawn_face(240))
    face = mwr.load_image(photos[0] if photos else drawn)
    photos = photos or [face.resize((side, side)) for side in range(200, 200 + job.batch * 4, 8)]
    if not (clip := job.folder / "1080p.mp4").exists():
        count = 3 if job.rehearsal else 300
        write_clip(clip, (scene((1920, 1080), (face, (300 + 2 * n, 300))) for n in range(count)))
    options: dict[str, Any] = {"backend": backend, "cache_dir": job.engines, "max_batch": job.batch}
    runs = []
    with job.card():
        need_backend(backend)
        for where in ("auto", "cpu"):
            bundle = ROOT / "models" / "ages.mwr"
            with mwr.Predictor(bundle, "cuda", detector_device=where, **options) as model:
                if where == "auto" and isinstance(model.face_finder().detector, YuNet):
                    raise mwr.BackendError("the engines for faces do not work")
                runs.append(_both(job, model, photos, clip))
    rows = [_row(name, runs[0][name], runs[1][name]) for name in runs[0]]
    failed = any(row["found"] < _LEAST_FOUND or row["shift"] > _MOST_YEARS for row in rows)
    about = {"hardware": model.setup.hardware, "versions": model.setup.versions}
    return {"whole_way": [row | about | {"device": "cuda"} for row in rows], "failed": failed}


def _both(
    job: Job, model: mwr.Predictor, photos: list[Any], clip: Path
) -> dict[str, tuple[float, list[Faces]]]:
    def timed(work: Callable[[], list[Faces]]) -> tuple[float, list[Faces]]:
        found, done, start = [] if job.rehearsal else work(), 0, time.perf_counter()
        while not done or time.perf_counter() - start < 2 * job.seconds:
            done += len(found := work())
        return done / (time.perf_counter() - start), found

    def of_photos() -> list[Faces]:
        return [[e] if isinstance(e, mwr.Prediction) else [] for e in model.predict_stream(photos)]

    return {
        "photos": timed(of_photos),
        "1080p": timed(lambda: [frame.predictions for frame in model.predict_video(clip)]),
    }


def _row(
    name: str, card: tuple[float, list[Faces]], cpu: tuple[float, list[Faces]]
) -> dict[str, Any]:
    pictures = zip(card[1], cpu[1], strict=True)
    shifts = [abs(a.value - b.value) for both in pictures for a, b in zip(*both, strict=False)]
    agreement = {"found": len(shifts) / sum(map(len, cpu[1])), "shift": float(np.mean(shifts))}
    return {"input": name, "fps": card[0], "cpu_search_fps": cpu[0]} | agreement
