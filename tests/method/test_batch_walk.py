import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from mwr.bundle.manifest import Intervals
from mwr.method import walk as plain
from mwr.method.batch_walk import BatchWalk, Stages
from mwr.method.task import make_task
from tests.method.test_walk import method_of, problems, tables_of, walk_through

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
    walk, asked = BatchWalk(Stages(method), starts), [[] for _ in range(count)]
    while wanted := walk.advance():
        for index, rows in wanted.items():
            walk.add(index, rows, np.array([tables[row][index] for row in rows]))
            for row in rows:
                asked[row].append(index)
    for row, start in enumerate(starts):
        called = set()

        def estimate(index, column, row=row, called=called):
            called.add(index)
            return tables[row][index][column]

        alone = plain.walk(method, start, estimate)
        ranks = walk.initial_rank[row], walk.global_rank[row], walk.rank[row]
        assert ranks == (*alone.ranks[:2], alone.ranks[-1])
        assert sorted(asked[row]) == sorted(called)
        assert walk.converged[row] == alone.converged
        # The mean of several rounds of a circle can differ from that of one in its last bit.
        rounding = 1e-12 * (method.average_circles and not alone.converged)
        assert abs(walk.value[row] - alone.value) <= rounding


@given(problems())
def test_a_local_stage_of_no_steps_leaves_the_global_rank(problem):
    method, rhos, start = problem
    method, tables = structs.replace(method, local_steps=0), tables_of(method, rhos)
    walk = BatchWalk(Stages(method), np.array([start]))
    walk.add(0, slice(None), np.array(tables[:1]))
    assert not walk.advance()
    assert walk.rank == walk.global_rank == walk_through(method, start, tables[:1]).ranks[-1]


@given(METHODS, st.integers(0, 10**6))
def test_an_interval_has_the_ranks_within_its_half_width_and_its_own(method, seed):
    rng, (lowest, highest) = np.random.default_rng(seed), method.ranks
    halves = rng.uniform(0, 15, highest - lowest + 1) ** 2 / 9
    values = rng.uniform(lowest - 1, highest + 1, 20)
    ranks = method.round(values)
    found = Intervals(0.9, 20, tuple(halves)).around(values, ranks, method)
    for ends, value, rank in zip(found.tolist(), values, ranks, strict=True):
        every = range(lowest, highest + 1, method.rank_step)
        near = [rank, *(each for each in every if abs(each - value) <= halves[rank - lowest])]
        assert ends == [min(near), max(near)]
