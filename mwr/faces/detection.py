"""Find the faces in a picture, whichever way up each is, and align them to a model's template."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from mwr.data.images.pictures import Picture, Region, Size
from mwr.data.images.preprocessing import Preprocessing
from mwr.faces.alignment import lies_on_template
from mwr.faces.looks import Cut, Detection, Detector, Look, View, distinct, others
from mwr.faces.options import FaceOptions
from mwr.faces.quality import Pose, Tone, pose_of, tone_of
from mwr.faces.yunet import YuNet

# YuNet sees faces of about 10 to 400 pixels, so a search looks twice: once for the small faces, and
# once at a small copy with a margin, for those that fill the frame. Its time and its memory grow
# with the pixels, so the first look is bounded by its area. A small picture is reduced a little
# too, which nearly halves the time and loses only faces of under 14 pixels.
FINE_PIXELS, FINE_SIDE, FINE_SCALE = 1024 * 768, 1216, 0.75
COARSE_SIDE, COARSE_SHARE, COARSE_MARGIN = 128, 0.23, 16
# Where that loses faces of 32 pixels, tiles are searched at a half of the picture's size too.
LEAST_FINE_SCALE, SMALL_STEP, _SEEN_SIDE = 0.5, 2, 24
# A close look is at a square of this many times a face's length, scaled to this side.
_CLOSE_LENGTHS, CLOSE_SIDE = 1.6, 96
_TILE, _TILE_OVERLAP = (1024, 768), 128
# A face on its side or its head is often found too, with at least the first score, and never with
# the second. What lies between gets a close look in each turn.
_HINT, UPRIGHT = 0.3, 0.92
# Another turn is taken only with these scores, for a whole photo and for one face in it, so that a
# photo does not gain a face that is not there.
_TURNED, _TURNED_FACE = 0.8, 0.88
LARGE_SHARE = 0.45
# A part of a frame that is no longer than this in the first look needs no second. Someone in a
# frame of so many pixels keeps much of it changing, so those parts are searched at the least scale.
_SMALL_PART, _LARGE_FRAME = 320, 900_000
# A lone face of 32 pixels can get as low a score as this, and then a high one in a close look. So
# the best few of such small hints get one: one for so many of the picture's pixels, up to a limit.
_FAINT, _SMALL_SIDE, _PIXELS_FOR_A_HINT, _MOST_HINTS = 0.03, 64, 250_000, 32


@dataclass(frozen=True)
class Face:
    box: tuple[int, int, int, int]
    """Its x, y, width and height, in pixels."""
    score: float
    pixels: Any
    """The encoder's input, where the detector's `cut` left it."""
    pose: Pose
    faces: int = 1
    """How many the picture has."""

    @cached_property
    def tone(self) -> Tone:
        """On a GPU, ask only once the crop has been ranked."""
        on_host = isinstance(self.pixels, np.ndarray)
        return tone_of(self.pixels) if on_host else Tone(*self.pixels.tone)


class FaceFinder:
    """It decides which looks to take, on any device. Any number of threads can search at once.

    All methods but `faces` take a picture that the detector holds.
    """

    def __init__(
        self, options: FaceOptions | None = None, detector: Detector | None = None
    ) -> None:
        self.options = options or FaceOptions()
        self.detector = detector or YuNet(self.options.detector_file)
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
        with self.detector.hold([picture]) as (held,):
            return self.aligned([(held, self.search(held))], preprocessing, keep_crops, most)[0]

    def aligned(
        self,
        pictures: Sequence[tuple[Picture, list[Detection]]],
        preprocessing: Preprocessing,
        keep_crops: bool = False,
        most: int | None = None,
    ) -> list[list[Face]]:
        """The faces of each picture that the options admit, cut out together."""
        kept = [list(self.admitted(found, picture.size)) for picture, found in pictures]
        cuts = []
        for (picture, _), own in zip(pictures, kept, strict=True):
            for each, _ in own[:most]:
                is_crop = keep_crops and lies_on_template(
                    each.landmarks, picture.size, preprocessing
                )
                cuts.append(Cut(picture, preprocessing, None if is_crop else each.landmarks))
        crops = iter(self.detector.cut(cuts))
        return [
            [
                Face(box, round(e.score, 4), next(crops), pose_of(e, picture.size), len(own))
                for e, box in own[:most]
            ]
            for (picture, _), own in zip(pictures, kept, strict=True)
        ]

    def admitted(self, found: list[Detection], size: Size) -> Iterator[tuple[Detection, Region]]:
        """Those that the options admit, the largest first, each with its box."""
        for each in sorted(found, key=lambda each: -math.prod(each.size)):
            left, top, right, bottom = np.clip(each.points[:2].view(float), 0, size * 2)
            box = round(left), round(top), round(right - left), round(bottom - top)
            if each.score >= self.options.min_score and min(box[2:]) >= max(
                1, self.options.min_face
            ):
                yield each, box

    def search(
        self,
        picture: Picture,
        turn: int = 0,
        part: Region | None = None,
        known: Sequence[Detection] = (),
    ) -> list[Detection]:
        """Look at the whole picture, first with `turn`. The surest face comes first.

        A video is searched often, so it names a `part`, and other turns get only the coarse look.
        The faces that are `known` in its picture can show which way is up.
        """
        region = part or (0, 0, *picture.size)
        is_part, least = _size(region) != picture.size, min(self._least, _HINT)
        busy = is_part and known and math.prod(picture.size) >= _LARGE_FRAME
        fine, coarse = _views(picture, region, LEAST_FINE_SCALE if busy else FINE_SCALE)
        faint: list[Detection] = []
        small_part = is_part and max(fine.size) <= _SMALL_PART

        def look(turn: int) -> list[Detection]:
            (found,) = self.detector.look([Look(fine, turn, _FAINT)])
            faint.extend(found)
            found = [each for each in found if each.score > least]
            sure = [each for each in found if each.score >= UPRIGHT]
            # Beside a face of this size there is no room for one that only the second look sees.
            large = any(max(each.size) > LARGE_SHARE * max(_size(region)) for each in sure)
            if not (large or small_part):
                found += others(self.detector.look([Look(coarse, turn, least)])[0], sure)
            return distinct(found)

        found = self._upright(picture, look(turn))
        # A turned face is taken from a whole look, so that it gets the landmarks of an upright one.
        for other in {each.turn for each in found} - {turn}:
            whole = look(other)
            found = [next(filter(e.is_same, whole), e) if e.turn == other else e for e in found]
        if _best([*found, *known]) < _TURNED:
            turns = [other for other in range(4) if other != turn]
            if part:
                glances = self.detector.look([Look(coarse, other, _HINT) for other in turns])
                turns = [other for other, seen in zip(turns, glances, strict=True) if seen]
            turned = (each for other in turns for each in look(other))
            found = distinct([*found, *(each for each in turned if each.score >= _TURNED)])
        turn = found[0].turn if found else turn
        found = distinct([*found, *self._small_ones(fine, faint, found, turn)])
        if self.options.thorough:
            found = distinct([*found, *self._in_tiles(fine, 1, _TILE_OVERLAP, turn, self._least)])
        cut = [each for each in found if not _is_whole(each, region, (0, 0, *picture.size), 1)]
        return distinct([*(each for each in found if each not in cut), *self.near(picture, cut)])

    def near(self, picture: Picture, faces: Sequence[Detection]) -> list[Detection]:
        """Look only around those faces. Each costs a fortieth of a look at a whole photo."""
        looks = [Look(_close_view(picture, face), face.turn, self._least) for face in faces]
        found = zip(faces, self.detector.look(looks), strict=True)
        return distinct(each for face, own in found for each in _around(face, own))

    def _small_ones(
        self, fine: View, hints: list[Detection], found: list[Detection], turn: int
    ) -> list[Detection]:
        """The small faces that are not yet found, from those hints and from tiles."""
        hints = [each for each in hints if each.turn == turn and min(each.size) < _SMALL_SIDE]
        if (scale := fine_scale(*_size(fine.region))) < LEAST_FINE_SCALE:
            # The tiles need to overlap only by a face that the first look cannot see.
            overlap = min(round(_SEEN_SIDE / scale / SMALL_STEP), min(_TILE) // 2)
            hints += self._in_tiles(fine, SMALL_STEP, overlap, turn, _FAINT)
        hints = others(sorted(hints, key=lambda each: -each.score), found)
        sure = distinct(each for each in hints if each.score >= self._least)
        most = min(math.prod(_size(fine.region)) // _PIXELS_FOR_A_HINT, _MOST_HINTS)
        weak = others([each for each in hints if each.score < self._least][:most], sure)
        # A close look also places their landmarks better.
        close = [each for each in self.near(fine.picture, sure + weak) if each.score >= _TURNED]
        return others(close + others(sure, close), found)

    def _upright(self, picture: Picture, hints: list[Detection]) -> list[Detection]:
        """Each face in the turn in which it is surest."""
        best = {hint: hint for hint in hints}
        views = {hint: _close_view(picture, hint) for hint in hints if hint.score < UPRIGHT}
        for more in range(4):
            unsure = [hint for hint in views if best[hint].score < UPRIGHT]
            looks = [Look(views[hint], (hint.turn + more) % 4, self._least) for hint in unsure]
            for hint, found in zip(unsure, self.detector.look(looks), strict=True):
                close = [each for each in _around(hint, found)[:1] if each.score >= _TURNED_FACE]
                best[hint] = max([best[hint], *close], key=lambda each: each.score)
        # A close look places the landmarks no better, so it serves only where it is needed.
        chosen = (h if b.turn == h.turn and h.score >= self._least else b for h, b in best.items())
        return distinct(each for each in chosen if each.score >= self._least)

    def _in_tiles(
        self, whole: View, step: int, overlap: int, turn: int, least: float
    ) -> Iterator[Detection]:
        """Search that view's region at one pixel in `step`."""
        picture, region = whole.picture, whole.region
        starts = (
            range(first, max(first + 1, end - overlap * step), (tile - overlap) * step)
            for first, end, tile in zip(region[:2], region[2:], _TILE, strict=True)
        )
        for x, y in product(*starts):
            ends = zip(_TILE, region[2:], (x, y), strict=True)
            width, height = (min(most, (end - start) // step) for most, end, start in ends)
            tile = x, y, x + width * step, y + height * step
            if width and height:
                view = View(picture, tile, (width, height), (width, height))
                (found,) = self.detector.look([Look(view, turn, least)])
                yield from (each for each in found if _is_whole(each, tile, region, step))


def _size(region: Region) -> Size:
    return region[2] - region[0], region[3] - region[1]


def whole_sizes(size: Size, most: float = FINE_SCALE) -> tuple[Size, Size]:
    """Those of the fine look and of the coarse one."""
    fine = _scaled(size, min(most, fine_scale(*size)))
    return fine, _scaled(fine, max(COARSE_SHARE, COARSE_SIDE / max(fine)))


def _views(picture: Picture, whole: Region, most: float) -> tuple[View, View]:
    size, small = whole_sizes(_size(whole), most)
    fine = View(picture, whole, size, size)
    frame = small[0] + 2 * COARSE_MARGIN, small[1] + 2 * COARSE_MARGIN
    return fine, View(picture, whole, small, frame, (COARSE_MARGIN, COARSE_MARGIN), fine)


def _close_side(face: Detection) -> int:
    return max(8, round(_CLOSE_LENGTHS * max(face.size)))


def _close_view(picture: Picture, face: Detection) -> View:
    side, (width, height) = _close_side(face), picture.size
    x, y = round(face.centre.real - side / 2), round(face.centre.imag - side / 2)
    left, top = min(max(x, 0), width - 1), min(max(y, 0), height - 1)
    right, bottom = min(max(x + side, 1), width), min(max(y + side, 1), height)
    size = _scaled((right - left, bottom - top), CLOSE_SIDE / side)
    across, down = (
        min(max(0, round(n * CLOSE_SIDE / side)), CLOSE_SIDE - 1) for n in (left - x, top - y)
    )
    return View(picture, (left, top, right, bottom), size, (CLOSE_SIDE, CLOSE_SIDE), (across, down))


def _around(face: Detection, found: list[Detection]) -> list[Detection]:
    """Those of a close look that are not so far out that its edge cuts them."""
    return [each for each in found if abs(each.centre - face.centre) < 0.35 * _close_side(face)]


def fine_scale(width: int, height: int) -> float:
    by_area = math.sqrt(FINE_PIXELS / (width * height))
    return min(FINE_SCALE, by_area, FINE_SIDE / max(width, height))


def _best(found: list[Detection]) -> float:
    return max((each.score for each in found), default=0.0)


def _is_whole(face: Detection, tile: Region, within: Region, step: int) -> bool:
    """A face that a tile's inner edge cuts lies whole in the next tile."""
    (least, most), margin = face.points[:2], max(face.size) / 8
    gaps = least.real - tile[0], least.imag - tile[1], tile[2] - most.real, tile[3] - most.imag
    edges = zip(gaps, tile, within, strict=True)
    return all(gap > margin or abs(edge - outer) < step for gap, edge, outer in edges)


def _scaled(size: Size, scale: float) -> Size:
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
