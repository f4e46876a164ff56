import numpy as np
import pytest
from hypothesis import strategies as st

from mwr.method.regressors import Method, Reference, Regressor, Window
from mwr.method.task import make_task
from mwr.method.walk import walk
from mwr.method.windows import Scale


def method_of(task, ranks, steps=(11, 10), average_circles=False):
    regressors, nobody = [], Reference(0, "", 0)
    for index, span in enumerate(task.spans):
        at = task.windows(index, ranks)
        distinct = sorted(set(at))
        windows = tuple(Window(*ends, nobody, nobody, 0.0) for ends in distinct)
        regressors.append(Regressor(str(index), 0, span, windows, tuple(map(distinct.index, at))))
    return Method(tuple(regressors), task.scale, task.rank_step, 1, *steps, average_circles)


@st.composite
def problems(draw):
    """A method on ranks with gaps, a rho for each window, and a start."""
    ranks = sorted(draw(st.sets(st.integers(-3, 45), min_size=2, max_size=25)))
    scheme, tau = draw(st.sampled_from([("geometric", 0.1), ("geometric", 0.5), ("arithmetic", 3)]))
    count = draw(st.integers(0, min(4, ranks[-1] - ranks[0])))
    task = make_task(ranks, scheme, tau, groups=f"equal:{count}" if count else "none")
    steps = draw(st.integers(1, 11)), draw(st.integers(0, 10))
    method = method_of(task, ranks, steps, draw(st.booleans()))
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    # Clipping makes many a full -1 or +1, which leads to cycles and to the ends of the range.
    rhos = [rng.normal(0, 1, len(each.windows)).clip(-1, 1) for each in method.regressors]
    return method, rhos, draw(st.floats(ranks[0], ranks[-1]))


def tables_of(method, rhos):
    return [method.estimate(index, own).tolist() for index, own in enumerate(rhos)]


def walk_through(method, start, tables):
    return walk(method, start, lambda regressor, window: tables[regressor][window])


@pytest.mark.parametrize(("steps", "last"), [(10, 1), (11, 2)])
def test_a_cycle_runs_to_the_limit(steps, last):
    task = make_task(range(4), "arithmetic", 1, groups="none")
    found = walk_through(method_of(task, range(4), (steps, 1)), 1.0, {0: [1.9, 1.1]})
    assert (found.ranks[-1], found.converged, len(found.trace)) == (last, False, steps)
    first = found.trace[0]
    assert (first.start, first.lower, first.upper, first.rho) == (1, 0, 2, pytest.approx(0.9))


@pytest.mark.parametrize("steps", [4, 5, 6, 11])
def test_an_averaged_circle_gives_one_answer_wherever_the_limit_is(steps):
    task = make_task(range(9), "arithmetic", 1, groups="none")
    # From 1 to 2, and then round 2, 7 and 6. There is a window for each of the ranks 1 to 7.
    found = walk_through(
        method_of(task, range(9), (steps, 1), average_circles=True),
        1.0,
        {0: [2.0, 7.2, 0, 0, 0, 2.3, 6.1]},
    )
    assert (found.ranks[-1], found.value, found.converged) == (5, pytest.approx(5.2), False)
    assert [step.rank for step in found.trace] == [2, 7, 6, 5]


def test_rounding_takes_halves_upward_and_keeps_decades_apart():
    years = method_of(make_task(range(20, 25)), range(20, 25))
    assert [years.round(value) for value in (20.5, 21.5, 22.49, 3, 99)] == [21, 22, 22, 20, 24]
    decades = range(1930, 1980, 10)
    assert method_of(make_task(decades), decades).round(1944.0) == 1940


def test_rho_is_linear_in_the_log_of_a_geometric_rank():
    assert [Scale(True).rho(rank, 10, 40) for rank in (10, 20, 40)] == pytest.approx([-1, 0, 1])


@pytest.mark.parametrize(
    ("scheme", "ends", "estimates"),
    [
        ("arithmetic", [10, 40], [10, 25, 32.5, 40]),
        ("geometric", [10, 40], [10, 20, 800**0.5, 40]),
        ("geometric", [0, 15], [0, 3, 7, 15]),
    ],
)
def test_the_estimate_that_rho_stands_for(scheme, ends, estimates):
    method = method_of(make_task(ends, scheme, groups="none"), ends)
    assert method.estimate(0, np.array([[-1], [0], [0.5], [1]]))[:, 0] == pytest.approx(estimates)
    assert method.estimate(0, 0.5, 0) == pytest.approx(estimates[2])


def test_where_groups_overlap_a_step_takes_their_mean():
    task = make_task(range(10), "arithmetic", 9, groups="0-5,4-9")
    found = walk_through(method_of(task, range(10)), 1.0, {0: [4.0], 1: [3.0], 2: [6.5]})
    assert (found.ranks, found.value) == ([1, 4, 5], 4.75)
