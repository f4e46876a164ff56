from types import SimpleNamespace

import numpy as np
from PIL import Image

from mwr.faces.detection import Face
from mwr.faces.tracking import Tracker

LOOKS = [
    Image.fromarray(np.random.default_rng(n).integers(0, 256, (16, 16, 3), np.uint8))
    for n in (0, 1)
]


def numbers(tracker, time, *places):
    faces = [Face((x, 0, 100, 100), 1.0, None, None) for _, x in places]
    looks = {x: np.asarray(LOOKS[who]) for who, x in places}
    picture = SimpleNamespace(size=(1280, 720), part=lambda region, _: looks[region[0]])
    return [track.number for track in tracker.assign(faces, time, picture)]


def test_looks_decide_where_places_cannot():
    tracker = Tracker()
    assert numbers(tracker, 0.0, (0, 0), (1, 70)) == [0, 1]
    assert numbers(tracker, 0.1, (1, 10), (0, 60)) == [1, 0]


def test_a_track_waits_for_a_hidden_face_but_not_for_long_or_far_away():
    tracker = Tracker()
    assert numbers(tracker, 0.0, (0, 0)) == [0]
    assert numbers(tracker, 0.1, (0, 900)) == [1]
    assert numbers(tracker, 1.9, (0, 0)) == [0]
    assert numbers(tracker, 4.0) == [] and numbers(tracker, 4.1, (0, 0)) == [2]
