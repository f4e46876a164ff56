from itertools import product
from pathlib import Path

import pytest
import torch

from mwr.data.lists.samples import Sample
from mwr.method.task import make_task
from mwr.method.windows import Scale
from mwr.networks.modules import Head
from mwr.networks.options import Selection
from mwr.networks.pairs import Encoded, select_pairs, true_rho
from mwr.train.losses import Triplets

RANKS = list(range(12)) * 4
TASK = make_task(RANKS, "arithmetic", 2, 1, "none")


@pytest.fixture
def choose():
    torch.manual_seed(0)
    head, features = Head(6, 8), torch.randn(len(RANKS), 6)
    known = Encoded([Sample(Path(), rank, row, "") for row, rank in enumerate(RANKS)], features)

    @torch.no_grad()
    def gamma(lower, upper):
        return sum(
            abs(
                float(head(features[lower], features[upper], own)) - max(-1, min(1, (rank - 5) / 2))
            )
            for own, rank in zip(features, RANKS, strict=True)
            if 2 <= rank <= 8
        ) / (7 * 4)

    def choose(**how):
        (window,) = select_pairs(TASK, 0, head, known, [(3, 7)], Selection(**how))
        return (window.lower_reference.index, window.upper_reference.index), window.gamma

    choose.gammas = {pair: gamma(*pair) for pair in product(range(3, 48, 12), range(7, 48, 12))}
    return choose


@pytest.mark.parametrize(("name", "best"), [("least", min), ("greatest", max)])
def test_the_exact_search_equals_brute_force(choose, name, best):
    pair = best(choose.gammas, key=choose.gammas.get)
    assert choose(gamma=name) == (pair, pytest.approx(choose.gammas[pair], abs=1e-6))


@pytest.mark.parametrize("how", [{"gamma": "random"}, {"candidates": 2}])
def test_a_sampled_search_follows_its_seed(choose, how):
    pairs = [choose(**how, seed=seed)[0] for seed in (0, 0, 1, 2, 3, 4)]
    assert pairs[0] == pairs[1] and len(set(pairs)) > 1 and set(pairs) <= set(choose.gammas)


def test_a_sampled_search_drops_poor_pairs_early_and_finds_a_good_one(monkeypatch):
    torch.manual_seed(0)
    ranks = torch.arange(12).repeat(100)
    head, features = Head(6, 8), torch.randn(len(ranks), 6) + ranks[:, None] / 6
    known = Encoded([Sample(Path(), rank, 0, "") for rank in ranks.tolist()], features)
    rows, finish = [], head.finish
    monkeypatch.setattr(head, "finish", lambda x: rows.append(x[..., 0].numel()) or finish(x))
    (best,) = select_pairs(TASK, 0, head, known, [(3, 7)], Selection())
    assert sum(rows) < 256 * 700 / 10
    others = [Selection(gamma="random", seed=seed) for seed in range(20)]
    assert best.gamma <= min(
        select_pairs(TASK, 0, head, known, [(3, 7)], e)[0].gamma for e in others
    )


def test_rho_is_clamped_outside_the_window():
    rho = true_rho(Scale(), torch.tensor([0, 3, 4, 7, 11]), torch.tensor(3), torch.tensor(7))
    assert rho.tolist() == [-1, -1, -0.5, 1, 1]


@pytest.mark.parametrize(("wide", "widths"), [(False, {4}), (True, set(range(4, 12)))])
def test_a_batch_yields_thousands_of_triplets_of_the_right_widths(wide, widths):
    ranks = torch.tensor(RANKS)
    lower, upper, own = Triplets(TASK, 0, RANKS, wide).draw(ranks, 4000)
    assert len(own) == 4000 and set((ranks[upper] - ranks[lower]).tolist()) == widths


def test_a_local_regressor_trains_on_its_range_and_alpha_beyond():
    task, ranks = make_task(range(30), "arithmetic", 1, 3, "0-12,10-19,17-29"), torch.arange(30)
    drawn = torch.cat(Triplets(task, 2, range(30), False).draw(ranks, 4000))
    assert (drawn.min(), drawn.max()) == (7, 22)
