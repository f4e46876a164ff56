import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mwr.bundle.manifest import Intervals
from mwr.method.array_walk import ArrayWalk, Stages
from mwr.method.stepwise import step_by_step
from mwr.method.task import make_task
from mwr.method.walk import Walk
from tests.method.test_walk import method_of, problems, tables_of

DECADES = range(1930, 2000, 10)
METHODS = problems().map(lambda problem: problem[0]) | st.just(
    method_of(make_task(DECADES, "arithmetic", 10, groups="equal:2"), DECADES)
)


@given(METHODS, st.integers(0, 10**6), st.integers(1, 12))
def test_a_batch_walks_as_each_image_does_and_asks_only_for_what_it_enters(method, seed, count):
    rng = np.random.default_rng(seed)
    rhos = [
        [rng.normal(0, 1, len(each.windows)).clip(-1, 1) for each in method.regressors]
        for _ in range(count)
    ]
    tables, starts = [tables_of(method, own) for own in rhos], rng.uniform(*method.ranks, count)
    walk, asked = ArrayWalk(Stages(method), starts), [[] for _ in range(count)]
    while wanted := walk.advance():
        for index, rows in wanted.items():
            walk.add(index, rows, np.array([tables[row][index] for row in rows]))
            for row in rows:
                asked[row].append(index)
    for row, start in enumerate(starts):
        called, alone = set(), Walk(method, start)

        def rho(index, column, row=row, called=called):
            called.add(index)
            return rhos[row][index][column]

        ranks = walk.initial_rank[row], walk.global_rank[row], walk.rank[row]
        assert ranks == step_by_step(method, start, rho)
        assert sorted(asked[row]) == sorted(called)
        alone.advance(dict(enumerate(tables[row])))
        assert walk.converged[row] == alone.converged
        # The mean of several rounds of a circle can differ from that of one in its last bit.
        rounding = 1e-12 * (method.average_circles and not alone.converged)
        assert abs(walk.value[row] - alone.value) <= rounding


@given(METHODS, st.integers(0, 10**6))
def test_a_batchs_intervals_are_each_images(method, seed):
    rng, (lowest, highest) = np.random.default_rng(seed), method.ranks
    intervals = Intervals(0.9, 20, tuple(rng.uniform(0, 15, highest - lowest + 1) ** 2 / 9))
    values = rng.uniform(lowest - 1, highest + 1, 20)
    ranks = np.array([method.round(value) for value in values])
    expected = [list(intervals.around(*pair, method)) for pair in zip(values, ranks, strict=True)]
    assert intervals.around_each(values, ranks, method).tolist() == expected
