import pytest
from hypothesis import given
from hypothesis import strategies as st

from mwr import InputError
from mwr.method.groups import parse_groups
from mwr.method.task import make_task
from mwr.method.windows import Scale, authors_window, centred_window


@given(
    st.sets(st.integers(-5, 120), min_size=2, max_size=40),
    st.sampled_from([None, "geometric", "arithmetic"]),
)
def test_default_windows_are_valid_on_any_ranks(ranks, scheme):
    task = make_task(ranks, scheme)
    for index, (low, high) in enumerate(task.spans):
        for estimate, (lower, upper) in zip(
            range(low, high + 1), task.windows(index, ranks), strict=True
        ):
            assert lower < upper and {lower, upper} <= ranks and lower <= estimate <= upper


def test_a_window_shifts_inward_at_the_ends():
    windows = [centred_window(estimate, range(10), Scale(), 2) for estimate in (0, 1, 5, 9)]
    assert windows == [(0, 4), (0, 4), (3, 7), (5, 9)]


def test_the_authors_rule_and_its_corners():
    assert [authors_window(e, range(21, 61), 0.1) for e in (21, 40, 60)] == [
        (21, 26),
        (36, 44),
        (54, 60),
    ]
    with pytest.raises(InputError, match="too thin"):
        authors_window(5, range(1, 6), 0.1)
    with pytest.raises(InputError, match="log of a rank"):
        authors_window(5, range(60), 0.1)


@pytest.mark.parametrize(("ranks", "cause"), [([3, 3], "two different"), ([0, 5000], "limit")])
def test_unusable_ranges(ranks, cause):
    with pytest.raises(InputError, match=cause):
        make_task(ranks)


def test_groups():
    assert parse_groups("geometric", 21, 60) == parse_groups("utk", 21, 60)
    assert parse_groups("equal:3", 0, 7) == ((0, 3), (2, 5), (4, 7))
    assert parse_groups("morph", 16, 77) == ((16, 27), (22, 35), (28, 46), (36, 59), (47, 77))
    for text, cause in (("1-3,5-9", "no group holds rank 4"), ("young", "not a group")):
        with pytest.raises(InputError, match=cause):
            parse_groups(text, 1, 9)


def test_a_geometric_window_grows_with_the_rank():
    windows = make_task(range(1, 101)).windows(0, range(1, 101))
    assert [windows[estimate - 1] for estimate in (3, 20, 80)] == [(2, 4), (18, 22), (72, 88)]


@pytest.mark.parametrize("tau", [0, -0.1, float("nan"), float("inf")])
def test_a_window_needs_a_width(tau):
    with pytest.raises(InputError, match="tau must be above 0"):
        make_task(range(1, 50), "geometric", tau)
