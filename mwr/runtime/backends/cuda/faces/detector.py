"""Looks and cuts on the GPU. A look waits for its faces, and a cut waits for nothing."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from mwr.faces.alignment import cut_out
from mwr.faces.looks import OVERLAP, Cut, Detection, Look
from mwr.method.arrays import Array
from mwr.runtime.backends.cuda.faces.engines import Engine, Engines, in_batches
from mwr.runtime.backends.cuda.faces.plan import STORE_LENGTH
from mwr.runtime.backends.cuda.faces.sampling import cut_row, look_row
from mwr.runtime.backends.cuda.faces.store import Store
from mwr.runtime.backends.cuda.loader import Loader
from mwr.runtime.device_frames import DeviceFrame
from mwr.runtime.scheduling.sharing import Shared

_RESULTS_LENGTH = 1 << 19


class GpuDetector:
    """A `Detector`."""

    def __init__(self, engines: Engines, loader: Loader) -> None:
        self.engines, self._cuda, self._inbox = engines, engines.cuda, loader.inbox
        self.hold, self._crops = Store(STORE_LENGTH).hold, loader.new_pool()
        self._results = self._cuda.pinned(4 * _RESULTS_LENGTH).view(np.float32)
        self._tones = defaultdict[int, Array](lambda: self._cuda.pinned(16).view(np.float32))
        """For each place in the pool of crops."""
        self._shared_looks, self._shared_cuts = Shared(self._looks), Shared(self._cuts)

    def look(self, looks: Sequence[Look]) -> list[list[Detection]]:
        found = zip(looks, self._shared_looks(looks), strict=True)
        return [look.detections(_suppressed(rows)) for look, rows in found]

    def cut(self, cuts: Sequence[Cut]) -> list[Any]:
        """A whole picture that is on the host is resized there, exactly as in training."""
        here = [each.landmarks is not None or _is_on_gpu(each.picture) for each in cuts]
        made = iter(self._shared_cuts([each for each, on in zip(cuts, here, strict=True) if on]))
        return [next(made) if on else cut_out(each) for each, on in zip(cuts, here, strict=True)]

    def release_memory(self) -> None:
        """It takes none for a picture."""

    def _looks(self, looks: list[Look]) -> list[Array]:
        by_canvas = defaultdict(list)
        for look in looks:
            by_canvas[self.engines.plan.canvas_for(look.size)].append(look)
        return self.run_looks(
            looks,
            [
                each
                for canvas, own in by_canvas.items()
                for each in in_batches(self.engines.looks[canvas], own)
            ],
        )

    def run_looks(
        self, looks: Sequence[Look], batches: Sequence[tuple[Engine, Sequence[Look]]]
    ) -> list[Array]:
        """The candidates of each. All batches share one wait, as far as the results have room."""
        engines, found, left = self.engines, dict[int, Array](), list(batches)
        with self._cuda.current():
            while left:
                room, queued = self._results, list[tuple[Look, Array]]()
                with engines.queueing:
                    while left and left[0][0].outputs["faces"].nbytes <= room.nbytes:
                        engine, some = left.pop(0)
                        self._store([each.view.picture for each in some])
                        engines.run(engine, list(map(look_row, some)))
                        faces = engine.outputs["faces"].first(len(some))
                        rows = np.ndarray(faces.shape, np.float32, room)
                        self._cuda.download(rows, faces.address, engines.stream)
                        room, queued = room[rows.size :], [*queued, *zip(some, rows, strict=True)]
                self._cuda.wait(engines.stream)
                found |= {id(look): rows[rows[:, 14] > look.least_score] for look, rows in queued}
        return [found[id(look)] for look in looks]

    def _cuts(self, cuts: list[Cut]) -> list[DeviceFrame]:
        return [
            crop for each in in_batches(self.engines.cuts, cuts) for crop in self.run_cuts(*each)
        ]

    def run_cuts(self, engine: Engine, cuts: Sequence[Cut]) -> list[DeviceFrame]:
        engines, side, crops = self.engines, self.engines.plan.side, []
        length = 3 * side * side
        with self._cuda.current(), engines.queueing:
            self._store([each.picture for each in cuts])
            engines.run(engine, [cut_row(each, engines.plan.patch) for each in cuts])
            for row, each in enumerate(cuts):
                crops.append(crop := self._crops.frame((side, side), (3 * side, 3, 1), length))
                if _is_on_gpu(each.picture):  # Nothing may have waited for its copy yet.
                    crop.owner = each.picture
                source = engine.outputs["crops"].address + row * length
                self._cuda.copy(crop.address, source, length, engines.stream)
                crop.tone = tone = self._tones[crop.address]
                self._cuda.download(
                    tone, engine.outputs["tones"].address + row * tone.nbytes, engines.stream
                )
            self._cuda.follow(self._inbox, engines.stream)
        return crops

    def _store(self, pictures: Sequence[Any]) -> None:
        for each in pictures:
            if not each.stored and _is_on_gpu(each):
                self._cuda.follow(self.engines.stream, self._inbox)
            self.engines.store(each)


def _is_on_gpu(picture: Any) -> bool:
    return isinstance(picture.picture, DeviceFrame)


def _suppressed(rows: Array) -> Array:
    if len(rows) < 2:
        return rows
    boxes: Any = np.hstack([rows[:, :2], rows[:, 2:4] - rows[:, :2]]).tolist()
    kept: Array = rows[np.array(cv2.dnn.NMSBoxes(boxes, rows[:, 14].tolist(), 0, OVERLAP), int)]
    return kept
