import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mwr.bench.accuracy.decisions import Decision, wilson

CHANCES = np.array([0.05, 0.25, 0.55, 0.95, 0.25, 0.65, 0.92, 0.98])
REACHED = np.arange(8) >= 4


def drawn(count, seed, sharpen=1):
    """Chances that are right, or with `sharpen` too sure of themselves."""
    random = np.random.default_rng(seed)
    odds = random.normal(0, 3, count)
    reached = random.random(count) < 1 / (1 + np.exp(-odds))
    return Decision(1 / (1 + np.exp(-sharpen * odds)), reached, odds >= 0)


def scores(decision, limit=None):
    return decision.scores([decision.limit("false_accept", limit)] if limit else [])


def holds(found, key, value):
    return found[f"{key}_interval"][0] <= value <= found[f"{key}_interval"][1]


def test_the_scores_by_hand():
    found = scores(Decision(CHANCES, REACHED, np.arange(8) >= 3), 0.25)
    assert (found["above"], found["below"], found["auc"]) == (4, 4, (1.5 + 3 + 3 + 4) / 16)
    assert found["brier"] == pytest.approx(np.square(CHANCES - REACHED).mean())
    assert found["calibration_error"] == pytest.approx((0.05 + 0.5 + 0.55 + 0.35 + 0.85) / 8)
    rates = {at["cut_off"]: (at["false_accept"], at["false_reject"]) for at in found["cut_offs"]}
    assert (rates[0.25], rates[0.5], rates[0.99]) == ((75, 0), (50, 25), (0, 100))
    assert (found["by_rank"]["false_accept"], found["by_rank"]["false_reject"]) == (25, 0)
    observed = found["limit"]["observed"]
    assert [observed[key] for key in ("cut_off", "false_accept", "false_reject")] == [0.551, 25, 25]
    assert (found["limit"]["assured"], found["limit"]["below_needed"]) == (None, 12)
    none, *_, half = found["handed_over"]
    assert (none["wrong"], half["wrong"]) == (37.5, 25)
    assert half["between"] == pytest.approx([0.08, 0.92])


def test_the_interval_of_a_rate():
    """Newcombe's examples, in Statistics in Medicine 17 (1998)."""
    assert wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert wilson(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)


def test_intervals_hold_the_truth_95_times_in_100():
    truth, lists = scores(drawn(200_000, 0, 2)), [scores(drawn(500, n, 2)) for n in range(1, 201)]
    for key, most in {"auc": 0.99, "brier": 0.99, "calibration_error": 1}.items():
        assert 0.9 <= np.mean([holds(each, key, truth[key]) for each in lists]) <= most, key
    assert (
        truth["calibration_error"] > 0.06 and scores(drawn(200_000, 0))["calibration_error"] < 0.005
    )
    assert not holds(scores(drawn(5000, 1, 2)), "calibration_error", 0)


def test_only_the_assured_cut_off_keeps_the_limit_on_new_images():
    later = drawn(100_000, 0)
    chosen = [drawn(1000, seed).limit("false_accept", 0.02).cut_offs for seed in range(1, 201)]
    kept = {
        name: np.mean([later.at(each[name])["false_accept"] <= 2 for each in chosen])
        for name in ("observed", "assured")
    }
    assert kept["assured"] >= 0.95 and 0.3 < kept["observed"] < 0.7


@pytest.mark.parametrize(("count", "enough"), [(380, False), (381, True)])
def test_how_many_images_it_takes_to_be_sure(count, enough):
    limit = scores(Decision(np.zeros(count), *[np.zeros(count, bool)] * 2), 0.01)["limit"]
    assert (limit["below_needed"], bool(limit["assured"])) == (381, enough)


@given(
    st.lists(
        st.tuples(st.integers(0, 10**6) | st.sampled_from([0, 10**6]), st.booleans()), min_size=1
    ),
    st.floats(0.01, 0.99),
)
def test_the_cut_off_keeps_the_limit_and_rejects_no_more_than_it_must(cases, limit):
    chances, reached = (np.array(each) for each in zip(*cases, strict=True))
    decision = Decision(chances / 10**6, reached, reached)
    below = decision.chances[~reached]
    found = scores(decision, limit)["limit"]["observed"]
    if not found:
        assert not len(below) or np.mean(below == 1) > limit
        return
    assert np.mean(below >= found["cut_off"]) <= limit
    nearest = decision.chances[decision.chances < found["cut_off"]].max()
    assert np.mean(below >= nearest) > limit
