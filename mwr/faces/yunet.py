"""Looks and cuts on the CPU: YuNet in ONNX Runtime, and OpenCV's warp."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

import numpy as np

from mwr.data.images.loading import Pixels
from mwr.data.images.pictures import Picture
from mwr.errors import InputError, brief, first_line, require
from mwr.faces.alignment import cut_out
from mwr.faces.looks import Cut, Detection, Look
from mwr.faces.options import DETECTOR_GRAPH, YUNET
from mwr.machine import usable_cores
from mwr.method.arrays import Array
from mwr.onnx_runtime import cpu_session, import_onnxruntime


class YuNet:
    """A `Detector`. Each call runs on its caller's thread."""

    def __init__(self, path: Path = YUNET) -> None:
        # More runs at once would be no faster, and the session would keep the memory of each.
        self._cores = threading.Semaphore(usable_cores())
        self._freeing = import_onnxruntime().RunOptions()
        self._freeing.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        with reading_detector(path):
            self._session = cpu_session(_graph_of(path), threads=1, changing_shapes=True)
            self.release_memory()

    def hold(self, pictures: Sequence[Picture]) -> AbstractContextManager[Sequence[Picture]]:
        return nullcontext(pictures)

    def look(self, looks: Sequence[Look]) -> list[list[Detection]]:
        return [each.detections(self._rows(_pixels(each), each.least_score)) for each in looks]

    def cut(self, cuts: Sequence[Cut]) -> list[Pixels]:
        return list(map(cut_out, cuts))

    def release_memory(self) -> None:
        """The session keeps what its largest input took. Taking that anew would double its time."""
        nothing = {"picture": np.zeros((1, 1, 3), np.uint8), "least_score": np.ones((), np.float32)}
        self._session.run(None, nothing, self._freeing)

    def _rows(self, pixels: Array, least_score: float) -> Array:
        inputs = {"picture": pixels, "least_score": np.array(least_score, np.float32)}
        with self._cores:
            rows: Array = self._session.run(None, inputs)[0]
        return rows


def _pixels(look: Look) -> Array:
    import cv2

    turns = cv2.ROTATE_90_COUNTERCLOCKWISE, cv2.ROTATE_180, cv2.ROTATE_90_CLOCKWISE
    view, (left, top) = look.view, look.view.corner
    pixels: Array = view.pixels()
    if view.frame != view.size:
        pixels = np.zeros((*view.frame[::-1], 3), np.uint8)
        within = pixels[top:, left:][: view.size[1], : view.size[0]]
        within[:] = view.pixels()[: within.shape[0], : within.shape[1]]
    return cv2.rotate(pixels, turns[look.turn - 1]) if look.turn else pixels


@contextmanager
def reading_detector(path: Path) -> Iterator[None]:
    """Any failure within it is the file's."""
    if not os.path.isfile(path):
        raise InputError(f"the detector {brief(str(path))} does not exist")
    if path != YUNET:
        require("onnx", "pack")
    try:
        yield
    except Exception as error:
        raise InputError(f"{path} is not a YuNet model: {first_line(error)}") from error


def _graph_of(path: Path) -> Path | bytes:
    if path == YUNET:
        return DETECTOR_GRAPH
    from mwr.faces.detector_graph import detector_graph

    return bytes(detector_graph(path).SerializeToString())
