"""`mwr eval` with a threshold, another bundle or a limit."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mwr import Prediction, Predictor
from mwr.bench import evaluate
from mwr.bench.accuracy.evaluation import compared
from mwr.bench.accuracy.scores import Case
from mwr.data.lists.samples import Sample
from tests.scales import LITRES, on_scale
from tests.support import evaluation, mwr, refusal

FP32 = ("--device", "cpu", "--precision", "fp32")
# The second group's labels are two too low, so the model accepts many of it falsely.
TRUTH = np.maximum(0, np.arange(40) // 4 - 2 * (np.arange(40) % 2))


@pytest.fixture(scope="module")
def levels(bundle, tmp_path_factory):
    return on_scale(bundle, tmp_path_factory.mktemp("deciding"))


def write_list(path, pictures, labels):
    rows = [f"{each},{labels[n]},{'ab'[n % 2]}\n" for n, each in enumerate(pictures)]
    path.write_text("filename,label,group\n" + "".join(rows))
    return path


@pytest.fixture
def labels(pictures, tmp_path):
    return write_list(tmp_path / "list.csv", pictures, TRUTH)


def test_the_rates_are_those_of_predict_for_all_and_for_each_group(levels, pictures, labels):
    command = (levels, labels, *FP32, "--threshold", 5, "--max-false-accept", 0.1, "--by", "group")
    result = evaluation(*command)
    with Predictor(levels, "cpu", precision="fp32") as model:
        found = model.predict_batch(pictures, at_least=5, probabilities=True, columns=True)
    chances, groups = found.at_least["5"], result["by"]["group"]
    cut_off = result["thresholds"]["5"]["limit"]["observed"]["cut_off"]
    rates = []
    for part, rows in (
        (result, slice(None)),
        (groups["a"], slice(0, 40, 2)),
        (groups["b"], slice(1, 40, 2)),
    ):
        own, above = part["thresholds"]["5"], TRUTH[rows] >= 5
        assert own["brier"] == pytest.approx(np.square(chances[rows] - above).mean())
        assert own["by_rank"]["false_accept"] == 100 * (found.rank[rows][~above] >= 5).mean()
        rates.append(own["limit"]["observed"]["false_accept"])
        assert rates[-1] == 100 * (chances[rows][~above] >= cut_off).mean()
    assert rates[1] < rates[0] <= 10 < rates[2]
    right = (found.most_likely == TRUTH)[np.argsort(-found.probabilities.max(axis=1))]
    likely = result["most_likely"]
    assert (likely["accuracy"], likely["surer_half_accuracy"]) == (
        100 * right.mean(),
        100 * right[:20].mean(),
    )
    shown = mwr("eval", *command).stdout
    assert f"the least cut-off that does so is {cut_off}" in shown and "takes 35 images" in shown


def test_names_and_the_users_own_unit(levels, bundle, pictures, labels, tmp_path):
    expected = evaluate(levels, labels, threshold=6)["thresholds"]["6"]
    named = evaluate(on_scale(bundle, tmp_path, "names"), labels, threshold=["wet"])
    litres = write_list(tmp_path / "l.csv", pictures, [f"{LITRES[n]:.4f}" for n in TRUTH])
    own = evaluate(on_scale(bundle, tmp_path, "litres"), litres, threshold=0.75)
    assert named["thresholds"]["wet"] == own["thresholds"]["0.75"] == expected


def test_the_report_also_where_a_list_has_one_side_only(bundle, labels, tmp_path):
    command = ("eval", on_scale(bundle, tmp_path, "names"), labels, "--report", tmp_path / "report")
    asked = ("--threshold", "wet", "--threshold", "=dry", "--threshold", "$j$", "--by", "rank")
    mwr(*command, *asked, "--max-false-accept", 0.2, "--against", command[1])
    for name in ("trade-off", "reliability", "handed-over"):
        assert np.asarray(Image.open(tmp_path / "report" / f"{name}.png")).std() > 10
    text = (tmp_path / "report" / "scores.json").read_text()
    least = json.loads(text)["thresholds"]["=dry"]
    assert "NaN" not in text and least["auc"] is least["by_rank"]["false_accept"] is None
    mwr(*command)
    assert len(list((tmp_path / "report").iterdir())) == 8


def test_against_another_bundle(levels, bundle, six, labels, tmp_path):
    same = evaluation(levels, labels, "--against", levels, "--threshold", 5)["against"]
    assert (
        same["mae_difference_interval"]
        == same["thresholds"]["5"]["auc_difference_interval"]
        == [0, 0]
    )
    command = (levels, labels, "--against", six, "--threshold", 5, "--by", "group")
    result = evaluation(*command)
    found = result["against"]
    assert (found["mae"], found["better"], found["thresholds"]) == (result["mae"], 40, {})
    assert found["mae_difference"] == pytest.approx(found["mae"] - found["other_mae"])
    assert result["by"]["group"]["b"]["against"]["count"] == 20
    said = mwr("eval", *command)
    assert "MAE is lower" in said.stdout and "no chance of 5 or more" in said.stderr
    assert "same classes" in refusal(
        "eval", levels, labels, "--against", on_scale(bundle, tmp_path, "names")
    )


def test_pairing_shows_a_small_gain_among_large_errors():
    def case(number, error, chance):
        sample = Sample(Path(str(number)), 50 * (number % 2), number, "")
        ranks = dict.fromkeys(("rank", "value", "initial_rank", "global_rank"), sample.rank + error)
        return Case(sample, Prediction(**ranks, converged=True, at_least={"25": chance}))

    random = np.random.default_rng(0)
    errors, chances = random.integers(0, 30, 200).tolist(), random.uniform(0.1, 0.9, 200)
    ours = [case(n, errors[n], chances[n] + 0.02 * (n % 2)) for n in range(200)]
    theirs = [case(n, errors[n] + (n % 5 == 0), chances[n]) for n in range(100, 200)]
    found = compared(ours, {each.sample: each for each in theirs}, {"25": 25})
    assert (found["count"], found["better"], found["worse"]) == (100, 20, 0)
    assert found["mae_difference_interval"] == pytest.approx([-0.28, -0.12], abs=0.015)
    own = found["thresholds"]["25"]
    assert own["brier_difference_interval"][1] < 0 < own["auc_difference_interval"][0]
    assert own["auc_difference"] == pytest.approx(own["auc"] - own["other_auc"])


def test_the_exit_status_follows_the_limit(levels, labels):
    mae = evaluation(levels, labels)["mae"]
    assert evaluation(levels, labels, "--max-mae", mae)["passed"] is True
    for limit in (mae - 0.001, 0):
        said = mwr("eval", levels, labels, "--max-mae", limit, "--format", "json", fails=True)
        assert json.loads(said.stdout)["passed"] is False and "above --max-mae" in said.stderr


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (("--max-false-accept", 0.01), "needs a --threshold"),
        (("--threshold", 5, "--max-false-accept", 1), "1% is 0.01"),
        (("--threshold", 18), "outside the ranks"),
        (("--max-mae", "nan"), "at least 0"),
        (("--against", "gone.mwr"), "does not exist"),
        (("--against", ""), "--against"),
    ],
)
def test_wrong_options(levels, labels, options, said):
    assert said in refusal("eval", levels, labels, *options)


def test_a_bundle_with_no_distribution_says_how_to_get_one(bundle, labels, tmp_path):
    older = on_scale(bundle, tmp_path, "none")
    assert "mwr adapt" in refusal("eval", older, labels, "--threshold", 5)
    assert "most_likely" not in evaluation(older, labels)


def test_the_three_outcomes_with_a_second_model(levels, pictures, labels, monkeypatch):
    rule = ("--threshold", 5, "--accept", 0.8, "--reject", 0.1)
    with Predictor(levels, "cpu", precision="fp32") as model:
        chances = model.predict_batch(pictures, at_least=5, columns=True).at_least["5"]
    alone, twice = (
        evaluation(levels, labels, *FP32, *rule, *more)["thresholds"]["5"]["outcomes"]
        for more in ((), ("--confirm", levels))
    )
    for side, own in (("below", chances[TRUTH < 5]), ("above", chances[TRUTH >= 5])):
        accept, reject = 100 * np.mean(own >= 0.8), 100 * np.mean(own <= 0.1)
        expected = {"count": len(own), "accept": accept, "reject": reject}
        assert alone[side] == pytest.approx(expected | {"unsure": 100 - accept - reject})
        assert twice[side] == pytest.approx(alone[side] | {"confirmed": 100 * np.mean(own > 0.1)})
    assert alone["above"]["accept"] > 0
    monkeypatch.setattr("mwr.bench.accuracy.evaluation._confirmed", lambda *_: {})
    shown = mwr("eval", levels, labels, *FP32, *rule, "--confirm", levels).stdout
    assert "second model ran %" in shown and shown.split("all, 5 or more")[1].split()[1] == "0.00"
    assert "--confirm needs a --threshold" in refusal("eval", levels, labels, "--confirm", levels)


def test_a_limit_on_false_rejects(levels, pictures, labels):
    command = (levels, labels, *FP32, "--threshold", 3, "--max-false-reject", 0.2)
    limit = evaluation(*command)["thresholds"]["3"]["reject_limit"]
    with Predictor(levels, "cpu", precision="fp32") as model:
        chances = model.predict_batch(pictures, at_least=3, columns=True).at_least["3"]
    above, cut_off = chances[TRUTH >= 3], limit["observed"]["cut_off"]
    assert np.mean(above < cut_off) <= 0.2 < np.mean(above <= above[above >= cut_off].min())
    assert limit["assured"]["cut_off"] < cut_off and limit["above_needed"] == 16
    assert "the greatest cut-off that does so is" in mwr("eval", *command).stdout


def test_scores_by_list_and_by_true_rank(levels, pictures, tmp_path):
    low = write_list(tmp_path / "low.csv", pictures[:20], np.arange(20) // 4)
    high = write_list(tmp_path / "high.csv", pictures[20:], np.arange(20) // 4 + 3)
    result = evaluation(levels, low, high, *FP32, "--by", "rank:2,5")
    lists, bands = result["by"]["list"], result["by"]["rank:2,5"]
    assert lists[str(high)]["bias"] - lists[str(low)]["bias"] == pytest.approx(2, abs=0.7)
    assert {name: own["count"] for name, own in bands.items()} == {
        "0 to 1": 8,
        "2 to 4": 20,
        "5 to 7": 12,
    }
    assert sum(own["count"] for own in result["true_ranks"].values()) == 40
    assert all({"bias", "coverage"} <= own.keys() for own in result["true_ranks"].values())
