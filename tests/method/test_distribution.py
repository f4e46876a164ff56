import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mwr.method.distribution import Distribution, evidence, from_log_odds
from mwr.method.task import make_task
from tests.method.test_walk import method_of

DECADES = method_of(make_task(range(1930, 1990, 10)), range(1930, 1990, 10))


@given(
    st.lists(st.floats(-1e4, 1e4), min_size=5, max_size=5),
    st.sampled_from(DECADES.steps.tolist()),
    st.floats(0, 0.5),
)
def test_any_log_odds_give_probabilities_and_an_interval_around_the_rank(log_odds, rank, tail):
    probabilities = from_log_odds(np.array([log_odds], np.float32))
    assert probabilities.min() >= 0 and probabilities.sum() == pytest.approx(1)
    ((low, high),) = Distribution(DECADES, None, tail).interval(probabilities, np.array([rank]))
    assert low <= rank <= high and {low, high} <= set(DECADES.steps)
    for beyond in (DECADES.steps < low, DECADES.steps > high):
        assert probabilities[0, beyond].sum() <= tail + 1e-9


def test_log_odds_are_those_of_a_rank_or_more():
    chances = np.array([[0.98, 0.9, 0.5, 0.2, 0.03]])
    probabilities = from_log_odds(np.log(chances / (1 - chances)))
    assert probabilities[0] == pytest.approx([0.02, 0.08, 0.4, 0.3, 0.17, 0.03])
    found = Distribution(DECADES, None, 0.05).interval(probabilities, np.array([1950]))
    assert found.tolist() == [[1940, 1970]]


def test_the_evidence_has_each_windows_rho_before_its_tanh():
    method = method_of(make_task(range(60)), range(60))
    logits = np.linspace(3, -3, len(method.regressors[0].windows))[None]
    rows = evidence(method, method.estimate(0, np.tanh(logits)), np.array([[7, 8]]), np.array([9]))
    assert rows[0] == pytest.approx([*logits[0], 7, 8, np.log(10), 1], abs=1e-4)
