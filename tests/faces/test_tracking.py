import gc
import math
import weakref
from dataclasses import replace

import numpy as np
import pytest

from mwr.faces.impressions import Impression, Impressions, carried
from mwr.faces.tracking import Sighting, Tracker

AGES = np.arange(80)


def person(looks, age, doubt=None, weight=1.0):
    """`looks` is an angle in degrees: strangers are 90 apart."""
    bell = np.exp(-(((AGES - age) / 4) ** 2) / 2)
    features = np.array([math.cos(math.radians(looks)), math.sin(math.radians(looks))])
    return Impression(features, bell / bell.sum(), age, weight, doubt)


ADULT, CHILD, PEER = person(0, 40), person(90, 5), person(90, 41)


def face(time, who, x=0.0, length=0.2, vote=math.inf, **more):
    return Sighting(time, complex(x), length, 1.0, vote, own=who and replace(who), **more)


def stay(who, start, seconds, fps=25, **keywords):
    return [face(start + n / fps, who, **keywords) for n in range(round(seconds * fps))]


def follow(*stays, tracker=None):
    """The numbers that each stay's faces get."""
    tracker, faces = tracker or Tracker(), [each for own in stays for each in own]
    for time in sorted({each.time for each in faces}):
        tracker.add(time, [each for each in faces if each.time == time])
    tracker.finish()
    return [{each.track.number for each in own} for own in stays]


@pytest.mark.parametrize("fps", [2, 5, 25, 60])
@pytest.mark.parametrize("pause", [0, 1.5, 60])
@pytest.mark.parametrize("second", [CHILD, PEER, replace(CHILD, doubt="dark")])
def test_whoever_takes_a_place_gets_nothing_of_the_last_one(second, pause, fps):
    sudden = {"sudden": True} if fps == 5 else {}
    first, then = stay(ADULT, 0, 8, fps), stay(second, 8 + pause, 2, fps, **sudden)
    assert follow(first, then) == [{0}, {1}]
    assert all(each.mean.place == pytest.approx(second.place) for each in then)
    assert (first[0].track.end, first[0].track.frames) == (first[-1].time, len(first))


def test_a_slow_change_into_someone_else_ends_the_track_too():
    between = [face(4 + n / 25, person(3.6 * n, 40 - 1.4 * n)) for n in range(25)]
    first, *_, then = stays = stay(ADULT, 0, 4), between, stay(CHILD, 5, 1)
    assert follow(*stays) == [{0}, {0, 1}, {1}]
    assert first[0].track.past.mean.place > 38 and then[-1].mean.place < 15


@pytest.mark.parametrize(
    "change", [{"start": 2.6}, {"x": 0.15}, {"length": 0.32}], ids=["gap", "jump", "size"]
)
def test_after_a_gap_or_a_jump_a_face_must_show_that_it_is_the_same(change):
    alike, doubtful, then = person(40, 42), person(65, 46), {"start": 2, "seconds": 1}
    assert follow(stay(ADULT, 0, 2), stay(doubtful, **then)) == [{0}, {0}]
    assert follow(stay(ADULT, 0, 2), stay(doubtful, **then | change)) == [{0}, {1}]
    assert follow(stay(ADULT, 0, 2), stay(alike, **then | change)) == [{0}, {0}]


def test_a_track_waits_for_a_hidden_face_but_not_for_long_or_far_away():
    here = stay(ADULT, 0, 1)
    assert follow(here, stay(ADULT, 2.9, 1)) == [{0}, {0}]
    assert follow(here, stay(ADULT, 3.1, 1)) == [{0}, {1}]
    assert follow(here, stay(ADULT, 1.1, 1, x=1)) == [{0}, {1}]


def test_a_passing_hand_neither_splits_a_track_nor_counts_in_it():
    before, hand, after = stay(ADULT, 0, 1), stay(CHILD, 1, 0.2), stay(ADULT, 1.2, 1)
    assert follow(before, hand, after) == [{0}] * 3
    assert not any(each.fits for each in hand) and after[-1].mean.place == 40


def test_impressions_decide_where_places_cannot():
    left, right = ([face(0, ADULT, 0), face(0.1, ADULT, 0.12)], [face(0, CHILD, 0.14)])
    assert follow(left, [*right, face(0.1, CHILD, 0.02)]) == [{0}, {1}]


def test_someone_who_steps_in_front_leaves_the_hidden_one_their_track():
    first, between, again = stay(ADULT, 0, 1), stay(CHILD, 1.4, 1), stay(ADULT, 2.4, 1, x=0.3)
    assert follow(first, between + stay(CHILD, 2.4, 1), again) == [{0}, {1}, {0}]


def test_only_what_shows_a_face_is_a_person():
    flagged = replace(ADULT, doubt="small")
    back = [face(n / 10, flagged, vote=1 if n % 4 == 3 else -1) for n in range(30)]
    assert follow(back) == [{None}]
    assert follow(stay(flagged, 0, 1, vote=1)) == follow(stay(flagged, 0, 0.04)) == [{0}]
    assert follow(stay(flagged, 0, 1, vote=-1), stay(ADULT, 1, 0.04, vote=-1)) == [{0}, {0}]


def test_views_count_by_their_quality_and_flagged_ones_only_alone():
    seen = Impressions()
    seen.add(person(0, 60, "small"))
    assert (seen.mean.place, seen.mean.doubt) == (60, "small")
    for each in (person(0, 30, weight=0.25), person(0, 70, "blurred"), person(0, 40, weight=0.75)):
        seen.add(each)
    assert (seen.mean.place, seen.mean.doubt) == (37.5, None)
    for _ in range(9):
        seen.add(person(0, 50, "unusual"))
    assert seen.mean.doubt == "unusual"


def test_no_frame_moves_a_settled_rank_by_a_step_unless_it_is_the_first_clear_one():
    ages = [(50, "small"), (50, "small"), (50, "small"), (30, None), (40, None), (44, None)]
    faces = [face(n / 4, person(0, *each)) for n, each in enumerate(ages)]
    follow(faces)
    assert [each.steady for each in faces] == pytest.approx([50, 50, 50, 30, 35, 35.99])


def test_a_frame_never_carries_a_likely_chance_that_it_finds_unlikely():
    rng = np.random.default_rng(0)
    for track, own in ((person(0, a), person(0, b)) for a, b in rng.uniform(0, 79, (200, 2))):
        shown = carried(track, own)
        theirs, ours = (1 - each.cumsum() for each in (shown, own.probabilities))
        assert not ((ours < 0.099) & (theirs > 0.5)).any()
        assert shown.min() >= 0 and shown.sum() == pytest.approx(1)
    assert carried(ADULT, person(0, 38)) is ADULT.probabilities


def test_nothing_is_kept_of_a_track_that_has_ended():
    tracker = Tracker()
    tracker.add(0, [face(0, ADULT)])
    kept = weakref.ref(tracker.tracks[0].last)
    tracker.add(2.1, [])
    gc.collect()
    assert kept() is None


def test_a_face_is_ranked_when_that_could_tell_something():
    tracker, asked = Tracker(), []
    for n in range(30):
        new = replace(face(n / 5, None, sudden=n == 22), clarity=0.5 if n < 16 else 0.9)
        if tracker.needs_rank(new, [new]):
            asked, new.own = [*asked, n], replace(ADULT)
        tracker.add(new.time, [new])
    assert asked == [0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 16, 19, 22, 26]
    assert [(each.number, each.frames) for each in tracker.tracks] == [(0, 30)]
