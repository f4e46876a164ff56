import json

import numpy as np
import pytest

from mwr import BundleError, Predictor
from mwr.bundle.familiarity import familiarity_arrays
from mwr.bundle.reader import Bundle
from mwr.export.calibration.fitting import Observed, calibrate
from mwr.method.distribution import Distribution, evidence
from mwr.method.task import make_task
from tests.method.test_walk import method_of
from tests.support import evaluation, mwr

NO_COPIES = np.array([], int)


def made_up(ranks, count, spreads=(2, 8), table_knows=True, features_know=False, whole=True):
    """Half of the images are hard. The result alone does not tell which."""
    method, rng = method_of(make_task(ranks, "arithmetic"), ranks), np.random.default_rng(0)
    values, spread = rng.uniform(*method.ranks, count), rng.choice(spreads, count)
    error = rng.logistic(0, spread / 1.7)
    truth = (values + error).clip(*method.ranks)
    truth = method.round(truth) if whole else truth
    logits = 0.85 * (values[:, None] - method.shapes[0][0]) / spread[:, None] * table_knows
    features = rng.normal(size=(count, 4))
    features[:, 0] += 0.5 * truth * features_know
    arrays = {"references": features[-500:], "ranks": method.round(truth[-500:])}
    arrays |= familiarity_arrays(features[-500:], 5)
    rows = evidence(method, method.estimate(0, np.tanh(logits)), features, values)
    seen = Observed(rows[:1000], method.round(values[:1000]), truth[:1000], NO_COPIES)
    found = calibrate(method, arrays, seen, 0.9)
    distribution = Distribution(method, found.weights, found.calibration.tail)
    chances = distribution.probabilities(method.estimate(0, np.tanh(logits)), features, values)
    low, high = distribution.interval(chances, method.round(values))[1000:].T
    inside = (low <= truth[1000:]) & (truth[1000:] <= high)
    return found, chances[1000:], truth[1000:], inside, high - low, spread[1000:]


def test_hard_images_get_wide_intervals_and_both_kinds_are_covered():
    found, chances, truth, inside, widths, spread = made_up(range(80), 6000)
    assert "table" in found.calibration.sources
    assert widths[spread == 8].mean() > 2.5 * widths[spread == 2].mean()
    assert all(0.86 < inside[spread == each].mean() < 0.94 for each in (2, 8))
    said = chances[:, 30:].sum(axis=1)
    for low, high in ((0.05, 0.3), (0.3, 0.7), (0.7, 0.95)):
        some = (low < said) & (said < high)
        assert said[some].mean() == pytest.approx((truth[some] >= 30).mean(), abs=0.05)


def test_the_small_head_is_taken_where_it_knows_more():
    found, *_, widths, _ = made_up(range(40), 3000, (8,), table_knows=False, features_know=True)
    assert "head" in found.calibration.sources and widths.mean() < 9


@pytest.mark.parametrize(
    ("ranks", "spreads", "whole"),
    [(range(2), (0.4,), True), (range(0, 50, 10), (3, 9), True), (range(12), (0.4,), False)],
    ids=["two ranks", "decades", "labels between the ranks"],
)
def test_short_scales_are_covered(ranks, spreads, whole):
    _, chances, _, inside, _, _ = made_up(ranks, 4000, spreads, whole=whole)
    assert chances.shape[1] == len(ranks) and inside.mean() > 0.87


def test_export_calibrates_on_the_validation_images_unasked(trained, glasses, tmp_path):
    said = mwr("export", trained, "--precision", "fp32", "--out", tmp_path / "b.mwr").stderr
    assert "Calibrated the probabilities and 90% intervals on 24 images" in said
    assert evaluation(tmp_path / "b.mwr", glasses / "held")["coverage"] > 75


def test_validation_images_among_the_references_calibrate_nothing(trained, glasses, tmp_path):
    options = ("--references", glasses / "train", "--precision", "fp32")
    said = mwr("export", trained, *options, "--out", tmp_path / "b.mwr").stderr
    assert "and there are 0" in said and not Bundle(tmp_path / "b.mwr").manifest.distribution


def test_too_few_images_give_none_and_adapting_adds_it(trained, glasses, pictures, tmp_path):
    options = ("--precision", "fp32", "--coverage", 0.95)
    said = mwr("export", trained, *options, "--out", tmp_path / "b").stderr
    assert "no probabilities and no intervals, which take 40 images" in said
    with Predictor(tmp_path / "b") as model:
        assert model.predict(pictures[0]).interval is None
        own = [f"{each},{model.predict(each).rank}\n" for each in glasses.glob("held/*/*")]
    (tmp_path / "own.csv").write_text("file,rank\n" + "".join(own))
    said = mwr("adapt", tmp_path / "b", tmp_path / "own.csv", "--out", tmp_path / "c").stdout
    assert "only the calibration is new" in said
    with Predictor(tmp_path / "c") as model:
        assert sum(model.predict(pictures[0], probabilities=True).probabilities) == pytest.approx(
            1, abs=1e-3
        )


def test_a_damaged_distribution_is_refused(copy):
    (copy / "distribution.npz").write_bytes(b"")
    with pytest.raises(BundleError, match=r"distribution\.npz is damaged"):
        Predictor(copy)
    manifest = json.loads((copy / "manifest.json").read_text())
    del manifest["checksums"]["distribution.npz"]
    (copy / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(BundleError, match="lacks its file"):
        Predictor(copy)


def test_with_balance_a_rare_end_of_the_scale_is_served_as_well_as_the_rest():
    """One in ten is young. Each result is off by about five."""
    method, rng = method_of(make_task(range(60), "arithmetic"), range(60)), np.random.default_rng(0)
    truth = np.where(rng.random(2000) < 0.1, rng.integers(0, 20, 2000), rng.integers(20, 60, 2000))
    values, features = (truth + rng.normal(0, 5, 2000)).clip(0, 59), rng.normal(size=(2000, 4))
    table = method.estimate(0, np.tanh((values[:, None] - method.shapes[0][0]) / 5))
    arrays = {"references": features[:500], "ranks": truth[:500]}
    arrays |= familiarity_arrays(features[:500], 5)
    rows = evidence(method, table, features, values)
    seen, young, passing = Observed(rows, method.round(values), truth, NO_COPIES), truth < 20, []
    for balance in (0, 1):
        found = calibrate(method, arrays, seen, 0.9, balance=balance)
        chances = Distribution(method, found.weights, 0).probabilities(table, features, values)
        passing.append((chances[young, 20:].sum(1) > 0.5).mean())
    low, high = found.unseen_intervals[young].T
    # With no lean to either side, such errors carry a tenth of twenty ranks over their end.
    assert passing[0] > 0.15 and passing[1] == pytest.approx(0.1, abs=0.02)
    assert ((low <= truth[young]) & (truth[young] <= high)).mean() > 0.85
