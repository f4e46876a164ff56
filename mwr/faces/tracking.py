"""Which face in this frame is which person of the frames before.

A face goes to the track whose place and impression are nearest. If it may be someone else, it is
put on trial: it gets a track of its own, which its next views either confirm or give back to the
first. All times are the video's own, in seconds.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from mwr.faces.impressions import Impression, Impressions

PATIENCE = 2.0
"""How long a track waits for a hidden face."""
LONGEST_TRIAL, LONGEST_TRIAL_FRAMES = 1.0, 30
# Clear views over this long end a trial. Fewer than make a glimpse begin no track.
_TRIAL, _GLIMPSE = 0.4, 0.25
_TO_SETTLE = 0.5
# How far a face can be from where it was expected, in its own lengths: at once, and each second.
_REACH, _REACH_PER_SECOND = 0.8, 2.0
# After a gap of these seconds, a jump of these lengths, a leap in size by this factor, or a leap
# of its features, a face must show that it is the same person.
_GAP, _JUMP, _RESIZED, _LEAP = 0.3, 0.6, 1.5, 0.65
# Differences of impressions. Below the first it has shown that, and above the second it
# contradicts its track. Flagged views say less, and get this much more room.
_SAME, _OTHER, _IF_FLAGGED = 0.95, 1.3, 0.25
# What a difference of 1 costs, beside 1 for each length of distance.
_LOOKS = 2.0
# A better view is this many times as clear. A face that is known well is ranked this seldom, but
# no view of it stands for more than this share of its time.
_BETTER, _NOW_AND_THEN, _MOST_SHARE = 1.25, 0.85, 0.15
# It is known well after the first number of clear views, if their mean is as sure as this share of
# a rank, and after the second number of views in any case.
_FEWEST_VIEWS, _SURE_TO, _MOST_VIEWS = 5, 0.6, 30


@dataclass(eq=False)
class Sighting:
    """A face in one frame. Places are in heights of the frame, since a stream can change size."""

    time: float
    centre: complex
    length: float
    clarity: float
    """How good a view it is, from 0 to 1, as far as the detector can tell."""
    vote: float
    """For being a face, or against."""
    sudden: bool = False
    own: Impression | None = None
    """Where it is not ranked, the tracker fills in its track's last."""
    track: "Track | None" = None
    """None while it is on trial."""
    mean: Impression | None = None
    """Its track's impression with this frame."""
    steady: float = 0.0
    """Its track's, with this frame."""
    fits: bool = True
    """A glimpse that does not fit its track neither adds to that, nor carries its chances."""


@dataclass(eq=False)
class Track:
    start: float
    end: float
    centre: complex
    length: float
    speed: complex = 0j
    number: int | None = None
    """It gets one when it first shows a face. Until then it is no person."""
    votes: float = 0
    frames: int = 0
    past: Impressions = field(default_factory=Impressions)
    last: Impression | None = None
    ranked: float = -math.inf
    clearest: float = 0.0
    first_views: list[Impression] = field(default_factory=list)
    steady: float = 0.0
    """The place of its mean. Once that has settled, no frame moves this by a whole rank."""
    settled: float = math.inf
    trial: "Trial | None" = None
    over: bool = False
    """The tracker keeps nothing of a track that has ended."""

    @property
    def has_shown_a_face(self) -> bool:
        voted = self.votes > 0 and self.end - self.start >= _GLIMPSE
        return voted or self.votes == math.inf or not self.past.mean.doubt

    def is_known_well(self, step: float) -> bool:
        clear = [each.place for each in self.first_views if not each.doubt]
        enough = (
            len(clear) >= _FEWEST_VIEWS and np.var(clear) <= len(clear) * (_SURE_TO * step) ** 2
        )
        return bool(enough) or len(self.first_views) == _MOST_VIEWS

    def distance(self, new: Sighting) -> float | None:
        """In lengths of the face. None where it cannot have got there."""
        hidden = new.time - self.end
        places = self.centre + self.speed * hidden, self.centre
        moving, standing = (abs(new.centre - place) / self.length for place in places)
        if min(moving, standing) > _REACH + _REACH_PER_SECOND * hidden:
            return None
        return min(moving, standing + 0.5)  # A face can stop while it is hidden.

    def cost(self, new: Sighting) -> float | None:
        if (distance := self.distance(new)) is None:
            return None
        looks = (
            min(self.past.difference(new.own), new.own.difference(self.last))
            if new.own and self.last
            else 0
        )
        return distance + abs(math.log(new.length / self.length)) + _LOOKS * looks

    def is_broken_by(self, new: Sighting) -> bool:
        growth = max(new.length / self.length, self.length / new.length)
        if new.time - self.end > _GAP or (self.distance(new) or 0) > _JUMP or growth > _RESIZED:
            return True
        close = new.sudden or new.time - self.ranked < _GAP / 2
        return bool(close and new.own and self.last and new.own.unlikeness(self.last) > _LEAP)

    def move_to(self, new: Sighting) -> None:
        if (seconds := new.time - self.end) > 0:
            self.speed += min(1, seconds / _GAP) * (
                (new.centre - self.centre) / seconds - self.speed
            )
        self.end, self.centre, self.length = new.time, new.centre, new.length
        if new.own and new.own is not self.last:
            self.last, self.ranked = new.own, new.time
            self.clearest = max(self.clearest, new.clarity)
            self.first_views += [new.own] * (len(self.first_views) < _MOST_VIEWS)
        new.own = self.last

    def count(self, new: Sighting, step: float) -> None:
        was_flagged = bool(self.past.mean.doubt) if self.past else None
        if new.own and new.fits:
            self.past.add(new.own)
            self.votes += new.vote
        self.frames, new.mean = self.frames + 1, self.past.mean
        if was_flagged != bool(new.mean.doubt):
            self.settled = new.time + _TO_SETTLE
        most = step if new.time >= self.settled else math.inf
        self.steady = new.steady = self.steady + max(-most, min(most, new.mean.place - self.steady))


@dataclass(eq=False)
class Trial:
    of: Track
    """The track that it may belong to."""
    broken: bool
    sightings: list[Sighting] = field(default_factory=list)

    def verdict(self, own: Track, time: float) -> bool | None:
        """Whether it is that person. None while that is open."""
        mean, latest = own.past.mean, own.last or own.past.mean
        limit = (_SAME if self.broken else _OTHER) + _IF_FLAGGED * bool(mean.doubt)
        if self.of.past.difference(mean) < limit:
            return True
        if not latest.doubt and self.of.past.difference(latest) < _SAME - _IF_FLAGGED * self.broken:
            return True
        clear = [each.time for each in self.sightings if each.own and not each.own.doubt]
        if clear and clear[-1] - clear[0] >= _TRIAL:
            return False
        if time - own.start < LONGEST_TRIAL and len(self.sightings) < LONGEST_TRIAL_FRAMES:
            return None
        brief = own.end - own.start < _GLIMPSE and len(self.sightings) < LONGEST_TRIAL_FRAMES
        return brief and (len(clear) < 2 and not (clear and self.broken))


class Tracker:
    """`step` is that from one rank to the next."""

    def __init__(self, step: float = 1) -> None:
        self.tracks: list[Track] = []
        self._numbers, self._step = count(), step

    def needs_rank(self, new: Sighting, among: Sequence[Sighting]) -> bool:
        """Whether ranking it could tell something: of who it is, or of their rank."""
        near = [each for each in self.tracks if each.distance(new) is not None]
        near = [each for each in near if new.time - each.end <= _GAP]
        if len(near) != 1 or (track := near[0]).trial or new.sudden or track.is_broken_by(new):
            return True
        if sum(track.distance(each) is not None for each in among) > 1:
            return True
        if new.clarity > _BETTER * track.clearest or not track.is_known_well(self._step):
            return True
        return new.time - track.ranked >= min(_NOW_AND_THEN, _MOST_SHARE * (new.time - track.start))

    def add(self, time: float, sightings: Sequence[Sighting]) -> None:
        """Take a frame's faces, and give each its track, now or when its trial ends."""
        self._expire(time)
        matched = dict(self._matches(sightings))
        for new in sightings:
            track = matched.get(new)
            if not (track or new.own):  # Nothing is known of it until it is ranked.
                new.track = Track(time, time, new.centre, new.length)
                continue
            if track and not track.trial and new.own:
                broken = track.is_broken_by(new)
                if broken or (not new.own.doubt and track.past.difference(new.own) > _OTHER):
                    track = self._begin(new, Trial(track, broken))
            self._give(new, track or self._begin(new))
        self._judge(time)

    def finish(self) -> None:
        self._expire(math.inf)

    def _expire(self, time: float) -> None:
        if any(time - each.end > PATIENCE for each in self.tracks if each.trial):
            self._judge(time)
        awaited = [each.trial.of for each in self.tracks if each.trial]
        for each in self.tracks:
            each.over = time - each.end > PATIENCE and each not in awaited
        self.tracks = [each for each in self.tracks if not each.over]

    def _matches(self, sightings: Sequence[Sighting]) -> Iterator[tuple[Sighting, Track]]:
        """A track whose face is on trial gets only a face that is left over."""
        awaited = [each.trial.of for each in self.tracks if each.trial]
        costs = [
            ((track in awaited, not new.own and new.time - track.end > _GAP, cost), new, track)
            for new in sightings
            for track in self.tracks
            if (cost := track.cost(new)) is not None
        ]
        taken = set[Sighting | Track]()
        for _, new, track in sorted(costs, key=lambda each: each[0]):
            if taken.isdisjoint((new, track)):
                taken |= {new, track}
                yield new, track

    def _begin(self, new: Sighting, trial: Trial | None = None) -> Track:
        self.tracks.append(track := Track(new.time, new.time, new.centre, new.length, trial=trial))
        return track

    def _give(self, new: Sighting, track: Track) -> None:
        track.move_to(new)
        track.count(new, 0.99 * self._step)
        if track.trial:
            track.trial.sightings.append(new)
            return
        new.track = track
        if track.number is None and track.has_shown_a_face:
            track.number = next(self._numbers)

    def _judge(self, time: float) -> None:
        for track in list(self.tracks):
            if not (trial := track.trial):
                continue
            # Two faces at once are two people.
            same = trial.of.end < track.start and trial.verdict(track, time)
            if same is None:
                continue
            self.tracks.remove(track)
            own = trial.of if same else self._begin(trial.sightings[0])
            for each in trial.sightings:
                if same and each.own:
                    room = _IF_FLAGGED * bool(each.own.doubt)
                    each.fits = own.past.difference(each.own) <= _OTHER + room
                self._give(each, own)
