"""One rank from many frames of the same thing."""

from dataclasses import dataclass

from mwr.method.regressors import Method
from mwr.method.units import Rank, Units

_SECONDS_TO_SETTLE = 0.5


@dataclass
class SteadyRank:
    """The mean of the frames' values. Once it has settled, no frame moves it by a whole step."""

    method: Method
    units: Units
    began: float
    mean: float = 0.0
    count: int = 0

    def add(self, value: float, time: float) -> Rank:
        self.count += 1
        move = (self.units.place(value) - self.mean) / self.count
        if self.count > 1 and time - self.began >= _SECONDS_TO_SETTLE:
            most = 0.99 * self.method.rank_step
            move = max(-most, min(most, move))
        self.mean += move
        rank: Rank = self.units.rank(int(self.method.round(self.mean)))
        return rank
