"""Faces as OpenCV's manual finds them: its detector on every picture, a warp, and our encoder."""

from collections.abc import Iterable, Iterator
from typing import Any

import cv2
import numpy as np

from mwr.errors import require
from mwr.faces.detection import fine_scale
from mwr.method.arrays import Array
from mwr.runtime.predictor import Predictor


class OpenCvBaseline:
    """It searches at the size that we do, upright and only once, and leaves out heads and walk."""

    def __init__(self, model: Predictor) -> None:
        self._model, network = model, require("onnx", "cpu").load(model.options.detector_file)
        if cv2.getVersionMajor() < 5:  # It refuses named sizes, and runs fixed ones at any.
            sizes = network.graph.input[0].type.tensor_type.shape.dim
            for each, size in zip(sizes, (1, 3, 64, 64), strict=True):
                each.dim_value = size
        stored, nothing = (
            np.frombuffer(network.SerializeToString(), np.uint8),
            np.empty(0, np.uint8),
        )
        least = model.options.min_score
        self._detector: Any = cv2.FaceDetectorYN.create("onnx", stored, nothing, (64, 64), least)

    def photos(self, files: Iterable[str]) -> None:
        self._run(map(cv2.imread, files))

    def video(self, file: str, most: int) -> None:
        self._run(_frames(file, most))

    def _run(self, pictures: Iterable[Any]) -> None:
        prepare = self._model.manifest.preprocessing
        targets = np.c_[prepare.landmarks.real, prepare.landmarks.imag]
        for pixels in (each for each in pictures if each is not None):
            scale = fine_scale(*pixels.shape[:2])
            small = cv2.resize(pixels, None, fx=scale, fy=scale)
            below, beside = (max(64 - side, -side % 32) for side in small.shape[:2])
            small = cv2.copyMakeBorder(small, 0, below, 0, beside, cv2.BORDER_CONSTANT)
            self._detector.setInputSize(small.shape[1::-1])
            rows, crops = self._detector.detect(small)[1], list[Any]()
            for row in () if rows is None else rows:
                matrix = cv2.estimateAffinePartial2D(row[4:14].reshape(5, 2) / scale, targets)[0]
                crops.append(cv2.warpAffine(pixels, matrix, (prepare.size,) * 2)[..., ::-1])
            if crops:
                self._model.embed(crops, prepared=True)


def _frames(file: str, most: int) -> Iterator[Array]:
    capture = cv2.VideoCapture(file)
    try:
        yield from (capture.read()[1] for _ in range(most))
    finally:
        capture.release()
