"""Find the faces in a photo, whichever way up it is, and align each to the bundle's template."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

from mwr.data.memory import release_freed_memory
from mwr.data.preprocessing import Preprocessing
from mwr.errors import InputError, brief
from mwr.faces.alignment import align
from mwr.faces.options import FaceOptions
from mwr.faces.yunet import Detection, YuNet, distinct

DETECTOR = Path(__file__).with_name("yunet_n_dynamic.onnx")

# YuNet sees faces of about 10 to 300 pixels, so it looks twice: once for the small faces, and once
# at a small copy with a margin, for those that fill the frame. It needs 80 bytes for each pixel,
# so the first look is bounded by its area.
_FINE_PIXELS, _FINE_SIDE = 1024 * 768, 2048
_COARSE_SIDE, _COARSE_MARGIN = 224, 48
# A close look is at a square of twice a face's length, scaled to this side.
_CLOSE_SIDE = 128
_TILE, _TILE_OVERLAP = (1024, 768), 128
# A face on its side or its head is often found too, but never with this score.
_UPRIGHT = 0.92
# Another turn is taken only with this score, so that a photo with no face does not gain one.
_TURNED = 0.8
# A photo larger than a 4K video's frame gets a new YuNet after it, so that the next photo is not
# decoded and turned upright on top of the old one's buffers.
_LARGE_PIXELS = 4096 * 2160


@dataclass(frozen=True)
class Face:
    """One face in a photo."""

    box: tuple[int, int, int, int]
    """Its x, y, width and height, in pixels."""
    crop: Image.Image
    """The face alone, turned upright and scaled."""
    score: float
    """How sure the detector is, from 0 to 1."""


class FaceFinder:
    def __init__(self, options: FaceOptions | None = None) -> None:
        self.options = options or FaceOptions()
        self.path = Path(self.options.detector or DETECTOR)
        if not os.path.isfile(self.path):
            raise InputError(f"the detector {brief(str(self.path))} does not exist")
        self._wide = self._load()

    @cached_property
    def _close(self) -> YuNet:
        """Another one, so that close looks never make the first plan for a new size."""
        return self._load()

    def _load(self) -> YuNet:
        # A strict limit applies only at the end, so that it cannot change which way is up.
        return YuNet(self.path, min(self.options.min_score, FaceOptions.min_score))

    def faces(self, image: Image.Image, preprocessing: Preprocessing) -> list[Face]:
        """Every face in an RGB image, the largest first, aligned as `preprocessing` says."""
        return list(self.aligned(image, self.search(image), preprocessing))

    def aligned(
        self, image: Image.Image, found: list[Detection], preprocessing: Preprocessing
    ) -> Iterator[Face]:
        for each in sorted(found, key=lambda each: -math.prod(each.size)):
            left, top, right, bottom = np.clip(each.points[:2].view(float), 0, image.size * 2)
            box = round(left), round(top), round(right - left), round(bottom - top)
            if each.score >= self.options.min_score and min(box[2:]) >= max(
                1, self.options.min_face
            ):
                side = 2 * preprocessing.resize
                # A pixel is named by its top left corner, which is another one in a turned photo.
                points = each.points[2:] + (0.5 + 0.5j) * (1j**each.turn - 1)
                crop = align(
                    image, np.c_[points.real, points.imag], preprocessing.face_template, side
                )
                yield Face(box, crop, round(each.score, 4))

    def search(self, image: Image.Image, turn: int = 0) -> list[Detection]:
        """Look at the whole image. It is tried first with `turn`, and is turned if in doubt."""
        by_area = math.sqrt(_FINE_PIXELS / (image.width * image.height))
        fine = _scaled(image, min(1, by_area, _FINE_SIDE / max(image.size)), reducing_gap=1)
        coarse = _scaled(fine, _COARSE_SIDE / max(fine.size), reducing_gap=2)

        def look(turn: int) -> list[Detection]:
            small = self._detect(fine, image.size, turn)
            return distinct(small + self._detect(coarse, image.size, turn, _COARSE_MARGIN))

        found = look(turn)
        if _best(found) < _UPRIGHT:
            for other in self._turns_to_try(image, found, turn):
                if _best(again := look(other)) > max(_best(found), _TURNED):
                    found = again
                if _best(found) >= _UPRIGHT:
                    break
        if self.options.thorough:
            found = distinct([*found, *self._in_tiles(image, fine, found[0].turn if found else 0)])
        if image.width * image.height > _LARGE_PIXELS:
            self._wide = self._load()
            release_freed_memory()
        return found

    def near(self, image: Image.Image, face: Detection, turn: int | None = None) -> list[Detection]:
        """Look only around a face. That costs a fiftieth of a look at a whole photo."""
        side, turn = max(8, round(2 * max(face.size))), face.turn if turn is None else turn
        x, y = round(face.centre.real - side / 2), round(face.centre.imag - side / 2)
        patch = _scaled(image.crop((x, y, x + side, y + side)), _CLOSE_SIDE / side, reducing_gap=1)
        found = self._close.detect(np.asarray(patch), turn)
        moved = (each.moved((side / _CLOSE_SIDE,) * 2, complex(x, y)) for each in found)
        # Further out, the square's edge cuts a face.
        return [each for each in moved if abs(each.centre - face.centre) < 0.3 * side]

    def _turns_to_try(self, image: Image.Image, found: list[Detection], tried: int) -> list[int]:
        """A close look at the surest face usually tells, and is far quicker than three more."""
        others = [turn for turn in range(4) if turn != tried]
        if not found:
            return others
        scores = [_best(self.near(image, found[0], turn)) for turn in range(4)]
        if max(scores) < _TURNED:
            return others
        return sorted((t for t in others if scores[t] > scores[tried]), key=lambda t: -scores[t])

    def _in_tiles(self, image: Image.Image, fine: Image.Image, turn: int) -> Iterator[Detection]:
        """Search at full size, and at each quarter of that which is still larger than `fine`."""
        step = 1
        while image.width / step > fine.width:
            starts = (
                range(0, max(1, length - _TILE_OVERLAP * step), (tile - _TILE_OVERLAP) * step)
                for length, tile in zip(image.size, _TILE, strict=True)
            )
            for x, y in product(*starts):
                right = min(image.width, x + _TILE[0] * step)
                bottom = min(image.height, y + _TILE[1] * step)
                tile = np.asarray(image.reduce(step, (x, y, right, bottom)))
                for each in self._wide.detect(tile, turn):
                    each = each.moved((step, step), complex(x, y))
                    if _is_whole(each, (x, y, right, bottom), image.size):
                        yield each
            step *= 4

    def _detect(
        self, small: Image.Image, whole: tuple[int, int], turn: int, margin: int = 0
    ) -> list[Detection]:
        scale = whole[0] / small.width, whole[1] / small.height
        return [each.moved(scale) for each in self._wide.detect(np.asarray(small), turn, margin)]


def _best(found: list[Detection]) -> float:
    return max((each.score for each in found), default=0.0)


def _is_whole(face: Detection, tile: tuple[int, int, int, int], size: tuple[int, int]) -> bool:
    """A face that a tile's inner edge cuts lies whole in the next tile."""
    (least, most), margin = face.points[:2], max(face.size) / 8
    gaps = least.real - tile[0], least.imag - tile[1], tile[2] - most.real, tile[3] - most.imag
    edges = zip(gaps, tile, (0, 0, *size), strict=True)
    return all(gap > margin or edge == outer for gap, edge, outer in edges)


def _scaled(image: Image.Image, scale: float, reducing_gap: int) -> Image.Image:
    width, height = (max(1, round(each * scale)) for each in image.size)
    return image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=reducing_gap)
