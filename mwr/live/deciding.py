"""One decision for each person, as soon as the evidence allows. Times are the source's own."""

import math
import statistics
from concurrent.futures import Future, wait
from dataclasses import dataclass, field, replace

from mwr.data.images.pictures import Picture
from mwr.faces.looks import Detection
from mwr.faces.tracking import Track
from mwr.live.models import Confirm, Model, Opinion
from mwr.live.options import WatchOptions
from mwr.method.decisions import ACCEPT, REJECT, UNSURE
from mwr.runtime.video.scene import SeenFace

# It takes so many clear views to accept, or to decide early. An early `unsure` takes more, since
# to wait costs that person nothing but time.
_FEWEST_VIEWS, _VIEWS_FOR_UNSURE = 3, 5
# Someone whose view is this many times as clear as a few views ago is still coming nearer.
_IMPROVING = 1.1
# The second model sees this many views, and gets them this long before the deadline at the latest.
_BEST_VIEWS, _TO_CONFIRM = 2, 1.0


@dataclass
class Case:
    """A person who awaits their decision. Their best frames are in memory until then."""

    track: Track
    first: Model
    options: WatchOptions
    confirm: Confirm | None
    due: float = math.inf
    chances: list[float] = field(default_factory=list)
    clarities: list[float] = field(default_factory=list)
    best: list[tuple[float, Picture, Detection]] = field(default_factory=list)
    asked: Future[Opinion] | None = None

    def add(self, picture: Picture, face: SeenFace) -> None:
        """Take a view that the first model has ranked."""
        own = face.sighting.own
        if not own or own.doubt or not face.sighting.fits:
            return
        self.chances.append(self.first.chance(own))
        self.clarities.append(face.sighting.clarity)
        if self.confirm and face.detection and not self.asked:
            views = [*self.best, (own.weight, picture, face.detection)]
            self.best = sorted(views, key=lambda each: -each[0])[:_BEST_VIEWS]

    def decision(self, time: float, patient: bool) -> tuple[str, Opinion] | None:
        """None while it can wait. A `patient` call, as for a file, waits for the second model."""
        opinion = self.first.opinion(self.track.past.mean)
        outcome, last = self.options.outcome(opinion.chance), self.track.over or time >= self.due
        if (
            self.confirm
            and self.best
            and not self.asked
            and not opinion.doubt
            and outcome != REJECT
        ):
            ready = len(self.chances) >= _FEWEST_VIEWS and not self._is_improving()
            if ready or last or time >= self.due - min(_TO_CONFIRM, self.options.deadline / 2):
                self.asked, self.best = self.confirm([each[1:] for each in self.best]), []
        if self.asked:
            return self._confirmed(self.asked, opinion, time, patient)
        if last:
            brief = outcome == ACCEPT and (self.confirm or len(self.chances) < _FEWEST_VIEWS)
            return (UNSURE, _withheld(opinion, "brief")) if brief else (outcome, opinion)
        if outcome != REJECT and self.confirm:
            return None
        return (outcome, opinion) if self._is_settled(opinion.chance, outcome) else None

    def _confirmed(
        self, asked: Future[Opinion], first: Opinion, time: float, patient: bool
    ) -> tuple[str, Opinion] | None:
        if wait([asked], None if patient else 0).done:
            return self.options.outcome(asked.result().chance), asked.result()
        if time < self.due:
            return None
        asked.cancel()
        return UNSURE, _withheld(first, "late")

    def _is_settled(self, chance: float, outcome: str) -> bool:
        """Whether the outcome holds within the standard error of the track's chance."""
        if math.isnan(chance) or (count := len(self.chances)) < _FEWEST_VIEWS:
            return False
        if outcome == UNSURE and (count < _VIEWS_FOR_UNSURE or self._is_improving()):
            return False
        error = statistics.stdev(self.chances) / count**0.5
        return self.options.outcome(chance - error) == self.options.outcome(chance + error)

    def _is_improving(self) -> bool:
        earlier, *_, latest = self.clarities[-_VIEWS_FOR_UNSURE:]
        return latest > _IMPROVING * earlier


def _withheld(opinion: Opinion, doubt: str) -> Opinion:
    return replace(opinion, chance=math.nan, doubt=doubt)
