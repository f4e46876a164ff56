"""Load the detector's engines, and hold each row of each to a drawn face."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mwr.data.images.pictures import Photo, Picture, Size
from mwr.data.images.preprocessing import Preprocessing
from mwr.faces.alignment import cut_out
from mwr.faces.drawn import LANDMARKS, drawn_face
from mwr.faces.looks import Cut, Look, View
from mwr.faces.quality import tone_of
from mwr.runtime.backends.cuda.faces.detector import GpuDetector
from mwr.runtime.backends.cuda.faces.engines import Engine, Engines
from mwr.runtime.backends.cuda.faces.plan import STORE_LENGTH, FacePlan
from mwr.runtime.backends.cuda.layer import Cuda
from mwr.runtime.backends.cuda.loader import Loader
from mwr.runtime.backends.cuda.runner import Runner, new_buffer
from mwr.runtime.backends.probe import ProbeError

_SIDE = 200
# How far a landmark may lie from where it was drawn, in pixels, and a crop from the CPU's, in grey
# levels on average.
_MOST_OFFSET, _MOST_LEVELS = 10, 2


def open_detector(
    cuda: Cuda, runner: Runner, loader: Loader, preprocessing: Preprocessing, file: Path
) -> GpuDetector:
    """Cached engines that fail the probe are built again, once."""
    plan = FacePlan(preprocessing.size, file)
    with cuda.current():
        store = new_buffer(cuda, (STORE_LENGTH,), np.float16)

        def probed() -> GpuDetector:
            _probe(
                detector := GpuDetector(Engines(cuda, runner, plan, store), loader), preprocessing
            )
            runner.accept()
            return detector

        try:
            return probed()
        except ProbeError:
            if not runner.reject():
                raise
        return probed()


def _probe(detector: GpuDetector, preprocessing: Preprocessing) -> None:
    image = Image.new("RGB", (_SIDE, _SIDE), "#8090a0")
    image.paste(face := drawn_face(_SIDE), face)
    with detector.hold([Photo(image)]) as (held,):
        for canvas, engines in detector.engines.looks.items():
            for engine in engines.values():
                _probe_looks(detector, engine, held, canvas)
        for count, engine in detector.engines.cuts.items():
            turns = 1 + 0.2j * np.arange(count)
            points = _SIDE * (LANDMARKS.mean() + np.outer(turns, LANDMARKS - LANDMARKS.mean()))
            cuts = [Cut(held, preprocessing, each) for each in points]
            for cut, crop in zip(cuts, detector.run_cuts(engine, cuts), strict=True):
                levels = np.abs(np.subtract(crop, expected := cut_out(cut), dtype=float)).mean()
                tone: Any = crop.tone
                if not (
                    levels <= _MOST_LEVELS and np.allclose(tone, tone_of(expected), 0.15, 0.01)
                ):
                    raise ProbeError("the alignment", count)


def _probe_looks(detector: GpuDetector, engine: Engine, picture: Picture, canvas: Size) -> None:
    """Each row has the face in another place, from the canvas's last corner on."""
    count, side = engine.outputs["faces"].shape[0], min(*canvas, 2 * _SIDE) * 5 // 8
    looks = []
    for row in range(count):
        corner = canvas[0] - side - row % 3 * side // 4, canvas[1] - side - row // 3 % 3 * side // 4
        looks.append(
            Look(View(picture, (0, 0, _SIDE, _SIDE), (side, side), canvas, corner), 0, 0.5)
        )
    for look, rows in zip(looks, detector.run_looks(looks, [(engine, looks)]), strict=True):
        found = look.detections(rows[:1])
        if not (found and np.abs(found[0].landmarks - _SIDE * LANDMARKS).max() <= _MOST_OFFSET):
            raise ProbeError(f"the detector at {canvas[0]}x{canvas[1]}", count)
