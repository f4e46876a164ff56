"""Find the faces in a picture, whichever way up each is, and align them to a model's template."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

from mwr.data.images import Pixels
from mwr.data.pictures import Photo, Picture, Region, Size
from mwr.data.preprocessing import Preprocessing
from mwr.faces.alignment import align, lies_on_template
from mwr.faces.options import YUNET, FaceOptions
from mwr.faces.yunet import Detection, YuNet, distinct, others

# YuNet sees faces of about 10 to 400 pixels, so a search looks twice: once for the small faces, and
# once at a small copy with a margin, for those that fill the frame. Its time and its memory grow
# with the pixels, so the first look is bounded by its area. A small picture is reduced a little
# too, which nearly halves the time and loses only faces of under 14 pixels.
FINE_PIXELS, FINE_SIDE, FINE_SCALE = 1024 * 768, 2048, 0.75
COARSE_SIDE, COARSE_SHARE, COARSE_MARGIN = 128, 0.23, 16
# A close look is at a square of this many times a face's length, scaled to this side.
_CLOSE_LENGTHS, _CLOSE_SIDE = 1.6, 96
_TILE, _TILE_OVERLAP = (1024, 768), 128
# A face on its side or its head is often found too, with at least the first score, and never with
# the second. What lies between gets a close look in each turn.
_HINT, UPRIGHT = 0.3, 0.92
# Another turn is taken only with these scores, for a whole photo and for one face in it, so that a
# photo does not gain a face that is not there.
_TURNED, _TURNED_FACE = 0.8, 0.88
LARGE_SHARE = 0.45


@dataclass(frozen=True)
class Face:
    box: tuple[int, int, int, int]
    """Its x, y, width and height, in pixels."""
    score: float
    pixels: Pixels
    """The encoder's input."""


class FaceFinder:
    """Any number of threads can search at once."""

    def __init__(self, options: FaceOptions | None = None) -> None:
        self.options = options or FaceOptions()
        self.path = Path(self.options.detector or YUNET)
        self.yunet = YuNet(self.path)
        # A strict limit applies only at the end, so that it cannot change which way is up.
        self._least = min(self.options.min_score, FaceOptions.min_score)

    def faces(
        self,
        picture: Picture,
        preprocessing: Preprocessing,
        keep_crops: bool = False,
        most: int | None = None,
    ) -> list[Face]:
        """Every face of a photo, the largest first. `keep_crops` aligns none that is already."""
        found = self.search(picture)
        if _best(found) < _TURNED and not self.options.thorough and _is_reduced(picture.size):
            small = self._in_tiles(picture, round(picture.size[0] * fine_scale(*picture.size)), 0)
            found = distinct([*found, *(each for each in small if each.score >= _TURNED)])
        return self.aligned(picture, found, preprocessing, keep_crops, most)

    def aligned(
        self,
        picture: Picture,
        found: list[Detection],
        preprocessing: Preprocessing,
        keep_crops: bool = False,
        most: int | None = None,
    ) -> list[Face]:
        faces: list[Face] = []
        for each in sorted(found, key=lambda each: -math.prod(each.size)):
            left, top, right, bottom = np.clip(each.points[:2].view(float), 0, picture.size * 2)
            box = round(left), round(top), round(right - left), round(bottom - top)
            if each.score < self.options.min_score or min(box[2:]) < max(1, self.options.min_face):
                continue
            if keep_crops and lies_on_template(each.landmarks, picture.size, preprocessing):
                pixels = preprocessing(picture.image())
            else:
                pixels = align(picture, each.landmarks, preprocessing.landmarks, preprocessing.size)
            faces.append(Face(box, round(each.score, 4), pixels))
            if len(faces) == most:
                break
        return faces

    def search(self, picture: Picture, turn: int = 0) -> list[Detection]:
        """Look at the whole picture, first with `turn`. The surest face comes first."""
        width, height = picture.size
        fine = picture.part((0, 0, width, height), _scaled(picture.size, fine_scale(width, height)))

        def look_at(pixels: Pixels, turn: int, margin: int = 0) -> list[Detection]:
            found = self.yunet.detect(pixels, min(self._least, _HINT), turn, margin)
            return [
                each.moved((width / pixels.shape[1], height / pixels.shape[0])) for each in found
            ]

        def look(turn: int) -> list[Detection]:
            found = look_at(fine, turn)
            sure = [each for each in found if each.score >= UPRIGHT]
            # Beside a face of this size there is no room for one that only the second look sees.
            if not any(max(each.size) > LARGE_SHARE * max(width, height) for each in sure):
                found += others(look_at(_coarse(fine), turn, COARSE_MARGIN), sure)
            return distinct(found)

        found = self._upright(picture, look(turn))
        # A turned face is taken from a whole look, so that it gets the landmarks of an upright one.
        for other in {each.turn for each in found} - {turn}:
            whole = look(other)
            found = [next(filter(e.is_same, whole), e) if e.turn == other else e for e in found]
        if _best(found) < _TURNED:
            turned = (each for other in range(4) if other != turn for each in look(other))
            found = distinct([*found, *(each for each in turned if each.score >= _TURNED)])
        if self.options.thorough:
            tiles = self._in_tiles(picture, fine.shape[1], found[0].turn if found else turn)
            found = distinct([*found, *tiles])
        return found

    def near(self, picture: Picture, face: Detection) -> list[Detection]:
        """Look only around a face. That costs a fortieth of a look at a whole photo."""
        return next(self._close_looks(picture, face, [face.turn]))

    def _upright(self, picture: Picture, hints: list[Detection]) -> list[Detection]:
        """Each face in the turn in which it is surest."""
        found = [each for each in hints if each.score >= UPRIGHT]
        for hint in hints[len(found) :]:
            turns, looks = [(hint.turn + more) % 4 for more in range(4)], [hint]
            for close in self._close_looks(picture, hint, turns):
                looks += [c for c in close[:1] if c.score >= _TURNED_FACE]
                if _best(looks) >= UPRIGHT:
                    break
            best = max(looks, key=lambda each: each.score)
            # A close look places the landmarks no better, so it serves only where it is needed.
            found.append(hint if best.turn == hint.turn and hint.score >= self._least else best)
        return distinct(each for each in found if each.score >= self._least)

    def _close_looks(
        self, picture: Picture, face: Detection, turns: list[int]
    ) -> Iterator[list[Detection]]:
        side = max(8, round(_CLOSE_LENGTHS * max(face.size)))
        x, y = round(face.centre.real - side / 2), round(face.centre.imag - side / 2)
        left, right = np.clip([x, x + side], [0, 1], np.subtract(picture.size[0], [1, 0])).tolist()
        top, bottom = np.clip([y, y + side], [0, 1], np.subtract(picture.size[1], [1, 0])).tolist()
        size = _scaled((right - left, bottom - top), _CLOSE_SIDE / side)
        patch = np.zeros((_CLOSE_SIDE + 1, _CLOSE_SIDE + 1, 3), np.uint8)
        across, down = (
            min(max(0, round(n * _CLOSE_SIDE / side)), _CLOSE_SIDE - 1) for n in (left - x, top - y)
        )
        patch[down:, across:][: size[1], : size[0]] = picture.part((left, top, right, bottom), size)
        scale = (right - left) / size[0], (bottom - top) / size[1]
        shift = complex(left - across * scale[0], top - down * scale[1])
        for turn in turns:
            found = self.yunet.detect(patch[:-1, :-1], self._least, turn)
            moved = (each.moved(scale, shift) for each in found)
            # Further out, the square's edge cuts a face.
            yield [each for each in moved if abs(each.centre - face.centre) < 0.35 * side]

    def _in_tiles(self, picture: Picture, searched_width: int, turn: int) -> Iterator[Detection]:
        """Search at full size, and at each quarter of that which is still larger than before."""
        step, (width, height) = 1, picture.size
        while width / step > searched_width:
            starts = (
                range(0, max(1, length - _TILE_OVERLAP * step), (tile - _TILE_OVERLAP) * step)
                for length, tile in zip(picture.size, _TILE, strict=True)
            )
            for x, y in product(*starts):
                tile = x, y, min(width, x + _TILE[0] * step), min(height, y + _TILE[1] * step)
                pixels = picture.part(tile, _scaled((tile[2] - x, tile[3] - y), 1 / step))
                for each in self.yunet.detect(pixels, self._least, turn):
                    each = each.moved((step, step), complex(x, y))
                    if _is_whole(each, tile, picture.size):
                        yield each
            step *= 4


def fine_scale(width: int, height: int) -> float:
    by_area = math.sqrt(FINE_PIXELS / (width * height))
    return min(FINE_SCALE, by_area, FINE_SIDE / max(width, height))


def _is_reduced(size: Size) -> bool:
    return fine_scale(*size) < FINE_SCALE


def _best(found: list[Detection]) -> float:
    return max((each.score for each in found), default=0.0)


def _is_whole(face: Detection, tile: Region, size: Size) -> bool:
    """A face that a tile's inner edge cuts lies whole in the next tile."""
    (least, most), margin = face.points[:2], max(face.size) / 8
    gaps = least.real - tile[0], least.imag - tile[1], tile[2] - most.real, tile[3] - most.imag
    edges = zip(gaps, tile, (0, 0, *size), strict=True)
    return all(gap > margin or edge == outer for gap, edge, outer in edges)


def _scaled(size: Size, scale: float) -> Size:
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _coarse(fine: Pixels) -> Pixels:
    whole = Photo(Image.fromarray(fine))
    return whole.part(
        (0, 0, *whole.size), _scaled(whole.size, max(COARSE_SHARE, COARSE_SIDE / max(whole.size)))
    )
