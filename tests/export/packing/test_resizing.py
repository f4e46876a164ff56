import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

from mwr.bundle.reader import Bundle
from mwr.data.images.pictures import Photo
from mwr.data.images.preprocessing import Preprocessing
from mwr.export.packing.resizing import _FILTERS, prepared, scaled
from mwr.graphs.values import Graph
from mwr.onnx_runtime import cpu_session
from tests.export.packing.test_command import outputs
from tests.support import mwr, portrait, refusal

SIDES = st.integers(1, 400)


def through(work, given):
    """What the graph that `work` builds gives for that array."""
    value = Graph().input("given", given.dtype, [None] * given.ndim)
    model = value.graph.model("part", result=(work(value), None))
    return cpu_session(model.SerializeToString(), 1).run(None, {"given": given})[0]


def noise(width, height):
    return np.random.default_rng(0).integers(80, 176, (height, width, 3), np.uint8)


@pytest.mark.parametrize("name", _FILTERS)
@settings(max_examples=8)
@given(SIDES, SIDES, st.booleans(), st.integers(32, 40))
@example(96, 64, False, 32)
@example(333, 217, True, 37)
def test_every_filter_is_pillows(name, width, height, keep_aspect, resize):
    preprocessing = Preprocessing(32, resize, keep_aspect, name, (0, 0, 0), (1, 1, 1))
    pixels = noise(width, height)
    found = through(lambda picture: prepared(picture, preprocessing), pixels)
    errors = np.abs(found.astype(int) - preprocessing(Image.fromarray(pixels)))
    # Pillow 13 takes a tall picture's axes in the other order, and so rounds otherwise.
    assert errors.max() <= 2 and errors.mean() < (0.05 if width >= height > 32 else 0.5)


def test_a_filter_that_the_file_lacks_is_named(bundle, tmp_path, monkeypatch):
    monkeypatch.delitem(_FILTERS, name := Bundle(bundle).manifest.preprocessing.filter)
    assert f"model's {name} filter" in refusal("pack", bundle, "--resize", "--out", tmp_path / "a")


@pytest.mark.parametrize("size", [(192, 225), (128, 150), (64, 75), (70, 82), (51, 60), (1, 1)])
def test_a_copy_for_the_detector_is_the_runtimes(size):
    photo = portrait()
    found = through(lambda each: scaled(each, each.like(size, np.float32), True), np.asarray(photo))
    expected = Photo(photo).part((0, 0, *photo.size), size)
    assert found.shape == expected.shape
    assert np.abs(found.astype(int) - expected).mean() < (0.3 if size != (1, 1) else 30)


def test_the_file_ranks_a_picture_of_any_size(bundle, model, pictures, tmp_path):
    out = tmp_path / "any.onnx"
    said = mwr("pack", bundle, "--resize", "--out", out, "--check", pictures[0].parent).stdout
    assert "4 of 4 ranks equal" in said
    session, ranks = cpu_session(out), set()
    for path, size in zip(
        pictures[::8], [(1, 1), (20, 31), (97, 96), (640, 480), (901, 1200)], strict=True
    ):
        photo = np.asarray(Image.open(path).convert("RGB").resize(size))
        found, expected = outputs(session, photo=photo), model.predict(photo)
        assert "pixels" not in found and found["interval"].tolist() == [[*expected.interval]]
        assert found["rank"].tolist() == [expected.rank]
        assert found["value"] == pytest.approx([expected.value], abs=0.01)
        ranks.add(expected.rank)
    assert len(ranks) > 2
