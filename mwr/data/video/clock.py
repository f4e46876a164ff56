"""A video's own time, from stamps that can be missing, out of order, or start again."""

# Stamps that go back by more seconds than this have started again, as in joined recordings.
_RESTART = 0.5


class Clock:
    """Its time starts at 0 and always rises, by `step` seconds where the stamps tell nothing."""

    def __init__(self, step: float) -> None:
        self._step, self.seconds = step, -step
        self._offset: float | None = None
        self._stamp = 0.0

    def time(self, stamp: float | None) -> float:
        following = self.seconds + self._step
        if stamp is not None:
            if self._offset is None or stamp < self._stamp - _RESTART:
                self._offset = following - stamp
            self._stamp = stamp
            if stamp + self._offset > self.seconds:
                following = stamp + self._offset
        self.seconds = following
        return following
