import numpy as np

from mwr.export.intervals import calibrate
from mwr.method.task import make_task
from tests.method.test_walk import method_of


def test_intervals_cover_new_images_and_widen_with_the_error():
    method, rng = method_of(make_task(range(1, 101)), range(1, 101)), np.random.default_rng(0)
    values = rng.uniform(5, 80, 8000)
    truth = np.round(values + rng.normal(0, values / 10)).clip(1, 100).astype(int)
    intervals = calibrate(method, values[:3000], truth[:3000], 0.9)
    low, high = intervals.around(values[3000:], method.round(values[3000:]), method).T
    assert 0.88 < np.mean((low <= truth[3000:]) & (truth[3000:] <= high)) < 0.92
    assert intervals.half_widths[70] > 3 * intervals.half_widths[10]
