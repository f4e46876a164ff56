import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mwr.data.lists.samples import Sample
from mwr.method.task import make_task
from mwr.train.inputs.sampling import epoch_order, warn_of_rare_ranks

RANKS = np.repeat([20, 30, 40], [900, 400, 400])


def samples(ranks, source=0):
    return [Sample(None, int(rank), 0, "", source=source) for rank in ranks]


@pytest.mark.parametrize(
    ("balance", "shares"), [(0, [9, 4, 4]), (0.5, [3, 2, 2]), (1, [1, 1, 1])], ids=str
)
def test_balance_evens_out_the_ranks(balance, shares):
    order = epoch_order(samples(RANKS), balance, None, np.random.default_rng(0))
    counts = np.unique(RANKS[order], return_counts=True)[1]
    assert counts / len(RANKS) == pytest.approx(np.array(shares) / sum(shares), abs=0.02)


@given(st.lists(st.integers(0, 9), min_size=1), st.floats(0, 1), st.integers(0, 99))
def test_an_epoch_keeps_its_length_and_repeats_no_image_often(ranks, balance, seed):
    ranks = [*ranks, *[5] * 200]
    order = epoch_order(samples(ranks), balance, None, np.random.default_rng(seed))
    assert len(order) == len(ranks)
    assert np.bincount(order).max() <= (3 * len(set(ranks)) if balance else 1)


@pytest.mark.parametrize("balance", [0, 0.5])
@pytest.mark.parametrize(("weights", "share"), [(None, 100 / 1800), ((1, 1), 0.5), ((3, 1), 0.25)])
def test_weights_set_each_lists_share_of_an_epoch(balance, weights, share):
    both = samples(RANKS) + samples([20] * 100, source=1)
    order = epoch_order(both, balance, weights, np.random.default_rng(0))
    assert np.mean(order >= len(RANKS)) == pytest.approx(share, abs=0.02)


@pytest.mark.parametrize(
    ("ranks", "said"),
    [
        (np.repeat(range(4), [90, 4, 90, 90]), "at most 4 training images at or near 1."),
        (np.repeat(range(4), 30), None),
        (np.repeat(range(80), 3), None),
        (np.r_[np.repeat(range(80), 5), 100, 100], "at most 2 training images at or near 100."),
    ],
)
def test_a_rank_with_a_handful_of_images_is_named(ranks, said, caplog):
    warn_of_rare_ranks(samples(ranks), make_task(ranks.tolist()))
    assert said in caplog.text if said else not caplog.text
