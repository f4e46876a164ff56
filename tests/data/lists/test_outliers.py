from pathlib import Path

import pytest

from mwr import InputError
from mwr.data.lists.outliers import check_strays
from mwr.data.lists.samples import Sample
from tests.conftest import SMALL
from tests.support import listed, needs_torch, refusal

AGES = [*range(1, 100)] * 2


def samples(labels):
    return [Sample(Path(), round(x), row, "a.jpg", exact=x) for row, x in enumerate(labels, 2)]


@pytest.mark.parametrize(
    "labels",
    [
        [999, *AGES],
        [-999, *AGES],
        [2500, *AGES],
        [998, 999, 9999, *AGES],
        [999, *(age + 0.5 for age in AGES)],
        [99, *[0, 1, 2, 3, 4] * 9],
        [*[999] * 20, *AGES],
    ],
)
def test_a_placeholder_is_named_with_its_row(labels):
    with pytest.raises(InputError, match=f"row 2 .*: the rank {labels[0]} lies far"):
        check_strays(samples(labels))


@pytest.mark.parametrize(
    "labels", [[116, *AGES], [99, *range(18, 61)], [40_000, *range(100, 9000, 50)], [0, 1, 50]]
)
def test_a_long_tail_is_no_placeholder(labels):
    assert check_strays(samples(labels)) is None


@needs_torch
def test_every_command_refuses_it(bundle, glasses, tmp_path):
    def label(path):
        return 999 if path.parts[-2:] == ("3", "0.png") else path.parent.name

    labels, out = listed(tmp_path / "a.csv", glasses / "test", label), ("--out", tmp_path / "o")
    for command in (
        ("train", labels, *out, *SMALL),
        ("eval", bundle, labels),
        ("adapt", bundle, labels, *out),
    ):
        assert "row 14" in refusal(*command)
