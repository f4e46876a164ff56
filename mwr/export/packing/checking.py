"""Whether a packed file gives what the `Predictor` gives.

A grey level can move a rank. So a file that takes photos is judged in two parts: the pixels that it
gives its encoder, and its results beside the `Predictor`'s for those same pixels. A
transformer's INT8 can turn another order of sums into a rank, so its features are a third part.
"""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import onnx
from PIL import Image

from mwr.batch.sources import image_paths, prepared_images
from mwr.bundle.reader import Bundle
from mwr.bundle.subject import FACES
from mwr.data.images.loading import Pixels, image_size
from mwr.data.images.pictures import Size
from mwr.errors import BundleError, ImageError
from mwr.export.packing.forms import PIXELS, ROWS, quantises_as_it_runs
from mwr.export.packing.results import DISTRIBUTION, FEATURES, TURNED
from mwr.export.packing.running import PackedFile
from mwr.faces.detection import Face, FaceFinder
from mwr.faces.drawn import drawn_face
from mwr.faces.looks import Detection
from mwr.faces.quality import pose_of
from mwr.files import PathLike
from mwr.method.arrays import Array, Arrays
from mwr.progress import progress
from mwr.runtime.backends.interface import Backend, LoadedBatch
from mwr.runtime.backends.probe import synthetic_images
from mwr.runtime.crops import Crop, Cropper
from mwr.runtime.ranker import FeatureBatch
from mwr.runtime.results.chances import Chances, Extras
from mwr.runtime.results.reporter import Reporter

Loading = AbstractContextManager[LoadedBatch]
_SYNTHETIC, _MOST_CHECKED, _BATCH = 8, 1000, 4
# How far each may differ: shares, a value in steps between ranks, and the mean of the grey levels.
_SHARES, _STEPS, _GREY_LEVELS = 0.02, 0.1, 1.0
# Noise of one grey level in a photo moves the landmarks, and changed a crop by up to 1.6.
_GREY_LEVELS_OF_A_FACE = 2.5
# How far features may differ, as a share of the references' usual distance from their mean.
_OF_THE_SPREAD = 0.25


@dataclass(frozen=True)
class Counts:
    images: int
    """Or faces."""
    found: int
    same_ranks: int


class Checker:
    """Each check raises a `BundleError` if the file fails it."""

    def __init__(self, bundle: Bundle, backend: Backend, model: onnx.ModelProto) -> None:
        self._manifest, self._backend = bundle.manifest, backend
        self._file = PackedFile(model.SerializeToString())
        self._noisy = quantises_as_it_runs(model.graph) and len(backend.variant.encoders) == 1
        self._spread = np.linalg.norm(backend.arrays["references"].std(axis=0))
        self._reporter = Reporter(bundle.manifest, backend.arrays, bundle.distribution())
        every = Extras(probabilities=True)
        self._chances = Chances(bundle.manifest, every) if bundle.manifest.distribution else None
        self._differences: list[str | None] = []

    def crops(self, inputs: Sequence[PathLike]) -> Counts:
        images = prepared_images(inputs, self._manifest, _SYNTHETIC * (not inputs), _MOST_CHECKED)[
            0
        ]
        # A transformer's INT8 takes its ranges from the batch.
        same, step = 0, 1 if self._backend.variant.precision == "int8" else _BATCH
        for start in progress(range(0, len(images), step), "checking the file"):
            found = self._file(batch := images[start : start + step])
            same += sum(self._compare(found, batch) == found["rank"])
        self._judge()
        return Counts(len(images), len(images), int(same))

    def photos(self, inputs: Sequence[PathLike], faces: bool) -> Counts:
        """The faces of a user's photos are only counted, since the file searches less."""
        preprocessing, keep_crops = self._manifest.preprocessing, self._manifest.subject == FACES
        cropper = Cropper(preprocessing, cache(FaceFinder), faces, keep_crops=keep_crops)
        fitted, frame = self._file.fitted, self._file.frame
        cropper.keep_crops &= not frame
        counts = self._photos(
            _made_up_frames(frame) if frame else made_up_photos(faces), cropper, True
        )
        if paths := image_paths(inputs, _MOST_CHECKED):
            photos = (
                fitted(_decoded(cropper, path)) for path in progress(paths, "checking the file")
            )
            counts = self._photos(photos, cropper, not faces)
        self._judge()
        return counts

    def _photos(self, photos: Iterable[Pixels], cropper: Cropper, strict: bool) -> Counts:
        total, same = 0, []
        for photo in photos:
            found, crops = self._file(photo), cropper(photo)
            assert isinstance(crops, list)
            crops = crops[: self._file.rows]
            if len(found[PIXELS]):
                self._compare(found, found[PIXELS], _faces(found, photo))
            rows = [_row_of(crop, found) for crop in crops]
            if strict and not (rows == [*range(len(found[PIXELS]))] and _alike(crops, found)):
                raise BundleError(
                    "nothing was written: the file cuts other crops than the Predictor"
                )
            total += len(crops)
            for crop, row in zip(crops, rows, strict=True):
                if row is not None:
                    expected = self._expected(self._backend.load([crop.pixels]), found)
                    same.append(found["rank"][row] == expected["rank"][0])
        return Counts(total, len(same), int(sum(same)))

    def _expected(self, batch: Loading, like: Arrays, faces: Sequence[Face] = ()) -> Arrays:
        with batch as loaded:
            reported = self._reporter.report(loaded, faces=faces)
        columns = (self._chances.added_to(reported) if self._chances else reported).as_dict()
        columns[DISTRIBUTION] = reported.distributions
        return {name: columns[name].astype(like[name].dtype) for name in like if name in columns}

    def _compare(self, found: Arrays, pixels: Pixels, faces: Sequence[Face] = ()) -> Array:
        """Note the first output that differs in each row, and return the `Predictor`'s ranks."""
        backend, manifest = self._backend, self._manifest
        wrong: dict[str, Any] = {}
        batch: Loading = backend.load(pixels)
        if self._noisy:
            errors = np.linalg.norm(found[FEATURES] - backend.embed(pixels)[0], axis=1)
            wrong[FEATURES] = ~(errors <= _OF_THE_SPREAD * self._spread)
            batch = nullcontext(FeatureBatch(backend, found[FEATURES][:, None]))
        expected = self._expected(batch, found, faces)
        for name, theirs in expected.items():
            ours, limit = (
                found[name],
                _SHARES if name in ("familiarity", "probabilities", DISTRIBUTION) else 0,
            )
            if name == "value":
                ours, theirs = map(manifest.units.place, (ours, theirs))
                limit = _STEPS * manifest.method.rank_step
            close = np.isclose(ours, theirs, 0, limit, equal_nan=True)
            wrong[name] = ~close.reshape(len(pixels), -1).all(axis=1)
        if DISTRIBUTION in wrong:  # A wrong flag also withholds the wrong rows, so this goes last.
            wrong["probabilities"] = wrong.pop("probabilities") | wrong.pop(DISTRIBUTION)
        for row in range(len(pixels)):
            self._differences.append(next((name for name in wrong if wrong[name][row]), None))
        return expected["rank"]

    def _judge(self) -> None:
        wrong, count = list(filter(None, self._differences)), len(self._differences)
        # One estimate may lie on a rounding edge, where another order of sums moves its walk.
        if len(wrong) > max(1, count // 100) or len(wrong) == count:
            raise BundleError(
                f"nothing was written: {len(wrong)} of {count} results differ from the "
                f"Predictor's, in {' and '.join(sorted(set(wrong)))}. Try another --precision"
            )


def _faces(found: Arrays, photo: Pixels) -> list[Face]:
    """Those that the file found, as the runtime holds them."""
    faces = []
    for at, row in enumerate(found.get(ROWS, ())):
        pose = pose_of(
            Detection(row[:14].astype(float).view(complex), row[14], 0), image_size(photo)
        )
        pose = pose._replace(yaw=np.inf) if found[TURNED][at] else pose
        faces.append(Face(found["box"][at], row[14], found[PIXELS][at], pose))
    return faces


def _decoded(cropper: Cropper, path: str) -> Image.Image:
    try:
        return cropper.decode(path)
    except ImageError as error:
        raise ImageError(f"{path}: {error}") from error


def _row_of(crop: Crop, found: Arrays) -> int | None:
    return same_face(crop.face.box, found["box"]) if crop.face else 0


def same_face(box: Sequence[int], boxes: Array) -> int | None:
    """The row of that box: each of its numbers is within a quarter of its length."""
    offsets = np.abs(boxes - box).max(axis=1) / max(box[2:])
    return int(offsets.argmin()) if (offsets <= 0.25).any() else None


def _alike(crops: list[Crop], found: Arrays) -> bool:
    pairs = zip(crops, found[PIXELS].astype(int), strict=True)
    limit = _GREY_LEVELS_OF_A_FACE if "box" in found else _GREY_LEVELS
    return all(np.abs(ours - crop.pixels).mean() <= limit for crop, ours in pairs)


def made_up_photos(faces: bool) -> list[Pixels]:
    """Patterns of several sizes. With `faces`, two have a drawn face, and one has two."""
    sizes = (640, 480), (301, 403), (900, 500), (97, 64), (1, 1)
    patterns = map(Image.fromarray, synthetic_images(len(sizes), 64))
    photos = [each.resize(size) for each, size in zip(patterns, sizes, strict=True)]
    places = (
        (0, 200, (300, 90), 0),
        (1, 300, (0, 50), 6),
        (2, 420, (20, 30), -8),
        (2, 110, (700, 99), 0),
    )
    for photo, side, corner, degrees in places * faces:
        face = drawn_face(side).rotate(degrees, Image.Resampling.BILINEAR)
        photos[photo].paste(face, corner, face)
    return list(map(np.asarray, photos))


def _made_up_frames(frame: Size) -> list[Pixels]:
    """One has no face, two have one, and one has two."""
    photos = [Image.fromarray(each).resize(frame) for each in synthetic_images(4, 64)]
    for photo, share, place, degrees in (
        (1, 0.9, 0, 0),
        (2, 0.6, 1, 6),
        (3, 0.5, 0, -8),
        (3, 0.4, 1, 0),
    ):
        face = drawn_face(side := round(share * min(frame))).rotate(
            degrees, Image.Resampling.BILINEAR
        )
        photos[photo].paste(face, (place * (frame[0] - side), place * (frame[1] - side)), face)
    return list(map(np.asarray, photos))
