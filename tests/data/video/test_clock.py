import pytest

from mwr.data.video.clock import Clock


@pytest.mark.parametrize(
    ("stamps", "times"),
    [
        ([7, 7.1, 67.1], [0, 0.1, 60.1]),
        ([None, None, None], [0, 0.1, 0.2]),
        ([5, 6, 0, 0.5, 3.5], [0, 1, 1.1, 1.6, 4.6]),
        ([0, 0.2, 0.1, 0.35, 0.35], [0, 0.2, 0.3, 0.35, 0.45]),
    ],
    ids=["gap", "missing", "restart", "out of order"],
)
def test_time_rises_and_keeps_the_gaps(stamps, times):
    assert list(map(Clock(0.1).time, stamps)) == pytest.approx(times)
