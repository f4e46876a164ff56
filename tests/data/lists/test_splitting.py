import pytest

from mwr import InputError
from mwr.data.lists.samples import Sample
from mwr.data.lists.splitting import folds, split


@pytest.fixture
def samples(tmp_path):
    def make(ranks, person=lambda row: row // 5, content=str):
        for row in range(len(ranks)):
            (tmp_path / str(row)).write_text(content(row))
        return [
            Sample(tmp_path / str(row), rank, row, str(row), {"person": str(person(row))})
            for row, rank in enumerate(ranks)
        ]

    return make


@pytest.mark.parametrize(("count", "ranks", "least"), [(67, 60, 8), (40, 40, 5), (200, 70, 24)])
def test_a_short_list_still_gets_a_validation_split(samples, count, ranks, least):
    fit, held = split(samples([row % ranks for row in range(count)]), 0.1)
    assert least <= len(held) <= 0.2 * count and len(fit) + len(held) == count
    assert {0, ranks - 1} <= {each.rank for each in fit}


def test_a_file_keeps_its_side_in_a_longer_list(samples):
    everyone = samples([row % 10 for row in range(2000)])
    assert set(split(everyone[:1000], 0.1)[1]) == set(split(everyone, 0.1)[1]) & set(
        everyone[:1000]
    )


def test_a_person_stays_on_one_side_and_so_do_their_copies(samples):
    some = samples([row % 7 for row in range(300)], content=lambda row: str(row % 280))
    fit, held = split(some, 0.3, "Person")
    for key in (lambda each: each.column("person"), lambda each: each.path.read_text()):
        assert held and not set(map(key, fit)) & set(map(key, held))
        fold_of = set(zip(map(key, some), folds(some, 10, "person"), strict=True))
        assert len(fold_of) == len(dict(fold_of))


def test_rows_with_no_person_stand_alone(samples):
    assert len(set(folds(samples([1] * 30, person=lambda _: ""), 10, "person"))) == 10


def test_too_few_is_given_its_cause(samples):
    with pytest.raises(InputError, match="30 images have only 1 different files"):
        split(samples([1, 2] * 15, content=lambda _: "same"), 0.1)
    with pytest.raises(InputError, match="30 images have only 1 values of person"):
        split(samples([1, 2] * 15, person=lambda _: "a"), 0.1, "person")
    with pytest.raises(InputError, match="cross-validation needs three"):
        folds(samples([1, 2] * 5), 10, "person")
