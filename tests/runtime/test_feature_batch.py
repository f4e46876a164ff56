import numpy as np
import pytest

from mwr import ImageError, InputError, Predictor
from tests.support import EXACT, assert_same


@pytest.mark.parametrize(("name", "images"), [("bundle", "pictures"), ("six", "aged")])
def test_features_rank_as_their_images_do(request, card, name, images):
    bundle, paths = request.getfixturevalue(name), request.getfixturevalue(images)[::2]
    with Predictor(bundle, "cpu", precision="fp32", max_batch=16) as cpu:
        features, expected = cpu.embed(paths), cpu.predict_batch(paths)
        width = cpu.manifest.features * len(cpu.backend.variant.encoders)
        assert (features.shape, features.dtype) == ((20, width), np.float32)
        assert_same(cpu.predict_features(features), expected)
        assert_same(cpu.predict_features(features[:1].tolist(), trace=True), expected[:1])
        assert cpu.predict_features(cpu.embed([])) == []
    with Predictor(bundle, backend="tensorrt", **EXACT) as gpu:
        np.testing.assert_allclose(gpu.embed(paths), features, atol=1e-4)
        np.testing.assert_allclose(gpu.embed(paths[3:4]), features[3:4], atol=1e-4)
        for found in (gpu.predict_features(features[:19]), gpu.predict_batch(paths[:19])):
            assert_same(found, expected[:19])
            shares = [each.familiarity for each in expected[:19]]
            assert [each.familiarity for each in found] == pytest.approx(shares, abs=0.03)


def test_bad_input_is_named(model, pictures):
    for features, cause in [
        (np.zeros(16), r"shape \(N, 16\)"),
        (np.zeros((2, 17)), r"not \(2, 17\)"),
        ([[0.0] * 16, [np.nan] * 16], "row 1"),
        ([["a"]], "not an array of numbers"),
    ]:
        with pytest.raises(InputError, match=cause):
            model.predict_features(features)
    with pytest.raises(ImageError, match="image 20 of the batch"):
        model.embed([*pictures[:20], b"no image"])
