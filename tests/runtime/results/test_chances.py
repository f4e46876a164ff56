import numpy as np
import pytest

from mwr import InputError, Predictor
from mwr.runtime.results.chances import NO_EXTRAS, Extras
from tests.scales import LITRES, on_scale

FP32 = {"device": "cpu", "precision": "fp32", "max_batch": 4}
BOTH = {"at_least": [0, "4.5", 7], "probabilities": True}


@pytest.fixture(scope="module")
def model(bundle, tmp_path_factory):
    with Predictor(on_scale(bundle, tmp_path_factory.mktemp("extras")), **FP32) as opened:
        yield opened


def test_a_chance_is_the_sum_of_the_probabilities_from_its_threshold_up(model, pictures):
    found = model.predict_batch(pictures, **BOTH)
    for each in found:
        own = each.probabilities
        assert len(own) == len(model.ranks) == 10 and min(own) >= 0
        assert each.at_least == pytest.approx({"0": 1, "4.5": sum(own[5:]), "7": sum(own[7:])})
        assert each.at_least["0"] <= 1 and each.most_likely == np.argmax(own)
    assert found[0].at_least["4.5"] < 0.5 < found[-1].at_least["4.5"]


def test_only_what_is_asked_for_is_added(model, pictures):
    plain = model.predict(pictures[0]).as_dict()
    for asked, added in (
        ({"at_least": 0}, {"at_least"}),
        ({"at_least": []}, set()),
        ({"probabilities": True}, {"probabilities", "most_likely"}),
    ):
        found = model.predict(pictures[0], **asked).as_dict()
        assert set(found) - set(plain) == added and plain.items() <= found.items()


def test_every_way_in_gives_the_same(model, pictures):
    some = pictures[::4]
    columns = model.predict_batch(some, columns=True, **BOTH)
    assert columns.probabilities.shape == (10, 10)
    for found in (
        [model.predict(each, **BOTH) for each in some],
        list(model.predict_stream(some, **BOTH)),
        model.predict_features(model.embed(some), **BOTH),
    ):
        assert [p.at_least["7"] for p in found] == pytest.approx(columns.at_least["7"], abs=1e-4)
        assert [p.most_likely for p in found] == columns.most_likely.tolist()
    assert model.predict_batch([], columns=True, **BOTH).at_least["7"].shape == (0,)


def test_calls_that_ask_for_different_things_share_batches(model, pictures):
    crops = list(map(model.cropper(), pictures[::5]))
    groups = [crops[0], [], [crop for (crop,) in crops[1:7]], crops[7]]
    asked = [Extras(at_least=3), Extras(at_least=1), Extras(probabilities=True), NO_EXTRAS]
    (first,), none, six, (last,) = model.ranker.predictions(groups, False, asked)
    alone = model.predict_batch(pictures[::5], at_least=3, probabilities=True)
    assert (first.at_least, first.probabilities, none) == (alone[0].at_least, None, [])
    assert [(p.at_least, p.probabilities) for p in six] == [
        (None, p.probabilities) for p in alone[1:7]
    ]
    assert (last.at_least, last.probabilities, last.rank) == (None, None, alone[7].rank)


@pytest.mark.parametrize(
    ("scale", "thresholds", "ranks"),
    [("names", ["wet", "Wet", "6"], range(10)), ("litres", [0.75, "0.7", ".626"], LITRES)],
)
def test_names_and_the_users_own_unit(model, bundle, pictures, tmp_path, scale, thresholds, ranks):
    expected = model.predict(pictures[23], at_least=6, probabilities=True)
    with Predictor(on_scale(bundle, tmp_path, scale), **FP32) as other:
        found = other.predict(pictures[23], at_least=thresholds, probabilities=True)
        assert other.ranks == list(ranks)
        with pytest.raises(
            InputError, match="one of the classes =dry" if ranks[1] == 1 else "number"
        ):
            other.predict(pictures[0], at_least="damp")
    chance = expected.at_least["6"]
    assert found.at_least == pytest.approx(dict.fromkeys(map(str, thresholds), chance))
    assert found.most_likely == ranks[expected.most_likely]


@pytest.mark.parametrize(
    ("at_least", "said"),
    [
        (10, "outside the ranks that this model knows, 0 to 9"),
        (-0.5, "outside"),
        ("nan", "not a number"),
        ("", "not a number"),
        ("3,5", "each threshold by itself"),
        (np.linspace(0, 9, 201), "200 thresholds at most"),
    ],
)
def test_a_wrong_threshold_is_refused_before_any_image_is_read(model, at_least, said):
    for call in (model.predict, model.predict_stream, model.predict_video):
        with pytest.raises(InputError, match=said):
            call("gone.png", at_least=at_least)


def test_a_bundle_with_no_distribution_says_how_to_get_one(bundle, pictures, tmp_path):
    with Predictor(on_scale(bundle, tmp_path, "none"), **FP32) as older:
        for asked in ({"at_least": 3}, {"probabilities": True}):
            with pytest.raises(InputError, match="mwr adapt"):
                older.predict(pictures[0], **asked)
