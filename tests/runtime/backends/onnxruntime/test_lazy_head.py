"""The CPU's shortcuts for one image give the graphs' results."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mwr import BackendError, Predictor
from mwr.runtime.backends.onnxruntime import lazy_head
from mwr.runtime.backends.onnxruntime.search import NeighbourSearch
from tests.support import STARTER


@pytest.mark.parametrize("name", ["bundle", "six", None])
def test_every_window_equals_the_graphs(request, name):
    with Predictor(request.getfixturevalue(name) if name else STARTER, "cpu") as model:
        backend = model.backend
        for row in model.bundle.arrays(backend.variant)["references"][::9][:5]:
            for index in range(len(model.manifest.method.regressors)):
                lazy = backend.score(index, row[None], alone=True)[0]
                assert np.array(lazy) == pytest.approx(
                    backend.run_head(index, row[None])[0], 1e-3, 1e-3
                )


def test_one_image_scores_only_the_windows_of_its_walk(model, pictures, monkeypatch):
    scored, estimate = [], lazy_head._Head.estimate
    monkeypatch.setattr(lazy_head._Head, "estimate", lambda *a: scored.append(a) or estimate(*a))
    trace = model.predict(pictures[20], trace=True).trace
    assert len(scored) == len({(step.regressor, step.lower, step.upper) for step in trace})


@given(st.integers(0, 10**6), st.integers(5, 900), st.integers(2, 40), st.sampled_from([0.5, 1]))
def test_the_search_is_exact(seed, count, width, decay):
    """With a decay of 1 no few axes stand out, and every reference must be read."""
    rng = np.random.default_rng(seed)
    turn = np.linalg.qr(rng.normal(size=(width, width)))[0]
    points = (rng.normal(size=(count + 1, width)) * decay ** np.arange(width)) @ turn + 1
    references, features = points[1:].astype(np.float32), points[0].astype(np.float32)
    found = NeighbourSearch(references, np.square(references).sum(1) / 2, 5)(features)
    squares = np.square(references - features).sum(1)
    assert squares[found] == pytest.approx(np.sort(squares)[:5], abs=1e-4)
    assert len(set(found)) == 5


def test_of_equal_references_the_first_come_first_as_in_the_graph():
    references = np.float32([[9, 9], *[[1, 2]] * 7])
    search = NeighbourSearch(references, np.square(references).sum(1) / 2, 5)
    assert search(np.float32([1, 1])).tolist() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("encoder", [0, 1])
def test_features_that_are_not_finite(six, aged, monkeypatch, count, encoder):
    with Predictor(six, "cpu") as model:
        for session in model.backend.encoders[encoder:]:
            nans = lambda _, feed: [np.full((len(feed["images"]), 16), np.nan, np.float32)]  # noqa: E731
            monkeypatch.setattr(session, "run", nans)
        with pytest.raises(BackendError, match="not finite"):
            model.predict_batch(aged[:count])
