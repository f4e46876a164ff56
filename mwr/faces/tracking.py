"""Which face in this frame is which person of the frames before: by place, motion and looks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from mwr.data.images.pictures import Picture
from mwr.faces.detection import Face
from mwr.method.arrays import Array

PATIENCE = 2.0
"""The seconds for which a track waits for a hidden face."""
# How far a face can be from where it was expected, in its own lengths: at once, and each second.
_REACH, _REACH_PER_SECOND = 0.8, 2.0
# What a wholly different look costs, beside 1 for each length of distance.
_LOOKS = 4.0
# Two views of a face are this alike at least, unless one is partly hidden.
_ALIKE = 0.8


@dataclass(eq=False)
class Track:
    number: int
    seen: float
    centre: complex
    length: float
    look: Array
    speed: complex = 0j

    def cost(self, other: "Track", cut: bool) -> float | None:
        """Of taking a new face for this one. None where it cannot be."""
        hidden, alike = other.seen - self.seen, float(self.look @ other.look)
        places = self.centre + self.speed * hidden, self.centre
        # A face can stop while it is hidden.
        moving, standing = (abs(other.centre - place) / self.length for place in places)
        distance = min(moving, standing + 0.5)
        if min(moving, standing) > _REACH + _REACH_PER_SECOND * hidden or (cut and alike < _ALIKE):
            return None
        return distance + abs(math.log(other.length / self.length)) + _LOOKS * (1 - alike)

    def follow(self, other: "Track") -> None:
        if (seconds := other.seen - self.seen) > 0:
            self.speed += 0.4 * ((other.centre - self.centre) / seconds - self.speed)
        self.seen, self.centre, self.length = other.seen, other.centre, other.length
        self.look = _unit(self.look + 0.15 * (other.look - self.look))


class Tracker:
    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self._numbers, self._time = count(), 0.0

    def assign(
        self, faces: Sequence[Face], time: float, picture: Picture, cut: bool = False
    ) -> list[Track]:
        """Each face's track. Only a face that looks the same keeps its track over a `cut`."""
        self.tracks = [track for track in self.tracks if self._time - track.seen <= PATIENCE]
        self._time, new = time, [_sighting(face, time, picture) for face in faces]
        costs = [
            (cost, at, track)
            for at, each in enumerate(new)
            for track in self.tracks
            if (cost := track.cost(each, cut)) is not None
        ]
        chosen: dict[int, Track] = {}
        for _, at, track in sorted(costs, key=lambda each: each[0]):
            if at not in chosen and track not in chosen.values():
                chosen[at] = track
                track.follow(new[at])
        if cut:
            self.tracks = list(chosen.values())
        for at, each in enumerate(new):
            if at not in chosen:
                each.number, chosen[at] = next(self._numbers), each
                self.tracks.append(each)
        return [chosen[at] for at in range(len(new))]


def _sighting(face: Face, time: float, picture: Picture) -> Track:
    """In heights of the frame from its middle, since a stream can change its size."""
    (x, y, width, height), size = face.box, picture.size
    region = x, y, min(x + width, size[0]), min(y + height, size[1])
    pixels = picture.part(region, (16, 16)).astype(float).ravel()
    centre = complex(x + (width - size[0]) / 2, y + (height - size[1]) / 2) / size[1]
    return Track(-1, time, centre, max(width, height) / size[1], _unit(pixels - pixels.mean()))


def _unit(vector: Array) -> Array:
    unit: Array = vector / max(float(np.linalg.norm(vector)), 1e-9)
    return unit
