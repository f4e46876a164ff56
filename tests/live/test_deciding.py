"""The rule itself, on made-up views."""

import math
from concurrent.futures import Future
from types import SimpleNamespace

import numpy as np
import pytest

from mwr.faces.impressions import Impression
from mwr.faces.tracking import Sighting, Track
from mwr.live.deciding import Case
from mwr.live.models import Opinion
from mwr.live.options import WatchOptions
from mwr.runtime.video.scene import SeenFace


def chance(seen):
    return math.nan if seen.doubt else round(seen.probabilities[1], 5)


FIRST = SimpleNamespace(chance=chance, opinion=lambda e: Opinion("first", 30, chance(e), e.doubt))


def decide(views, confirm=None, clarities=None, leaves=False, patient=True):
    """Five views a second. A word is a flagged one. It gives the time and the decision."""
    case = Case(Track(0, 0, 0j, 1), FIRST, WatchOptions(at_least=25), confirm, due=3)
    for n, view in enumerate(views):
        doubt, own = (view, 0.99) if isinstance(view, str) else (None, view)
        clarity = clarities[n] if clarities else 1
        seen = Impression(np.ones(1), np.array([1 - own, own]), 30, clarity, doubt)
        case.track.past.add(seen)
        case.add(n, SeenFace(None, Sighting(n / 5, 0j, 1, clarity, 1, own=seen), "face"))
        case.track.over = leaves and n == len(views) - 1
        if found := case.decision(n / 5, patient):
            return n / 5, found[0], found[1].model, found[1].doubt
    return None


@pytest.mark.parametrize(
    ("views", "expected"),
    [
        ([0.99] * 16, (0.4, "accept", "first", None)),
        ([0.01] * 16, (0.4, "reject", "first", None)),
        ([0.6] * 16, (0.8, "unsure", "first", None)),
        ([0.999, 0.7, 0.7, 0.999] * 4, (1.0, "unsure", "first", None)),
        ([0.99, 0.92] * 8, (3, "accept", "first", None)),
        (["dark"] * 16, (3, "unsure", "first", "dark")),
        (["dark"] * 14 + [0.99] * 2, (3, "unsure", "first", "brief")),
        (["small"] * 5 + [0.99] * 11, (1.4, "accept", "first", None)),
    ],
)
def test_it_decides_on_the_mean_as_soon_as_that_is_settled(views, expected):
    assert decide(views) == expected


def test_someone_who_is_coming_nearer_is_not_given_up_on():
    views, clarities = [0.9] * 5 + [0.99] * 11, [0.3 * 1.08**n for n in range(16)]
    assert decide(views, clarities=clarities)[1] == "accept"
    assert decide(views)[1] == "unsure"


def test_someone_who_leaves_is_decided_then():
    assert decide([0.01], leaves=True) == (0, "reject", "first", None)
    assert decide([0.99], leaves=True) == (0, "unsure", "first", "brief")


def second(chance, asked):
    def confirm(views):
        asked.append([picture for picture, _ in views])
        future = Future()
        if chance is not None:
            future.set_result(Opinion("second", 20, chance, None))
        return future

    return confirm


@pytest.mark.parametrize(("last", "decision"), [(0.1, "reject"), (0.5, "unsure"), (1, "accept")])
@pytest.mark.parametrize("first", [0.99, 0.5])
def test_the_second_model_has_the_last_word_on_the_best_views(first, last, decision):
    confirm = second(last, asked := [])
    assert decide([first] * 16, confirm, [0.9, 0.5, 0.8] * 6) == (0.4, decision, "second", None)
    assert asked == [[0, 2]]


def test_the_first_model_alone_can_reject_and_never_accept():
    asked = []
    assert decide([0.01] * 16, second(1, asked)) == (0.4, "reject", "first", None)
    assert decide(["dark"] * 16, second(1, asked)) == (3, "unsure", "first", "dark") and not asked
    assert decide([0.99] * 16, second(None, asked), patient=False) == (3, "unsure", "first", "late")
