import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from mwr import InputError
from mwr.method.units import Units, choose_units


def test_small_whole_numbers_need_no_grid():
    assert not choose_units([0, 5, 1023]) and Units().rank(7) == Units().place(7) == 7


@pytest.mark.parametrize(
    ("labels", "values"),
    [
        ([1, 2.5, 3], (1.0, 1.5, 2.0, 2.5, 3.0)),
        ([1000, 3000, 4000], (1000, 2000, 3000, 4000)),
        ([0.1, 0.3, 0.4], (0.1, 0.2, 0.3, 0.4)),
    ],
)
def test_labels_with_a_common_step_keep_it(labels, values):
    assert repr(choose_units(labels).values) == repr(values)


def test_weights_get_even_steps_and_prices_growing_ones():
    rng = np.random.default_rng(0)
    grams = choose_units(rng.integers(103, 4999, 500).tolist()).values
    assert set(np.diff(grams)) == {50} and isinstance(grams[0], int)
    prices = np.array(choose_units(np.exp(rng.uniform(1, 12, 500)).round(2).tolist()).values)
    assert (prices[1:] / prices[:-1]).max() < 1.07


@given(st.lists(st.floats(-1e9, 1e9).map(lambda x: round(x, 6)), min_size=2, unique=True))
def test_the_extremes_fall_on_the_ends_of_a_short_grid(labels):
    try:
        units = choose_units(labels)
    except InputError:
        units = None
    assume(units)
    last = len(units.values) - 1
    assert (units.nearest(min(labels)), units.nearest(max(labels))) == (0, last) and last <= 202
    places = np.linspace(0, last, 7)
    assert units.place(units.value(places)) == pytest.approx(places, abs=0.5)
