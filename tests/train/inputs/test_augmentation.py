import numpy as np
import pytest
from PIL import Image

from mwr.data.images.preprocessing import Preprocessing
from mwr.train.inputs.augmentation import augment
from mwr.train.settings import AUGMENTATIONS


def draws(image, size, kind, count):
    preprocessing = Preprocessing(size, size + 4, True, "bicubic", (0.5,) * 3, (0.25,) * 3)
    return [augment(preprocessing, kind, [], image, n) for n in range(count)]


@pytest.mark.parametrize("kind", AUGMENTATIONS)
@pytest.mark.parametrize("size", [16, 224])
def test_the_subject_survives_and_the_seed_decides(kind, size):
    sky = Image.linear_gradient("L").resize((300, 200)).convert("RGB")
    first = draws(sky, size, kind, 20)
    for pixels in first:
        assert (pixels.shape, pixels.dtype) == ((size, size, 3), np.uint8)
        assert pixels[size // 2 :].mean() > pixels[: size // 2].mean() + 20
    assert np.array_equal(first, draws(sky, size, kind, 20))


def test_only_scans_have_grain():
    def grainy(kind):
        made = draws(Image.new("RGB", (99, 99), (140, 110, 90)), 64, kind, 60)
        return np.mean([np.diff(pixels, axis=1).astype(bool).mean() > 0.5 for pixels in made])

    assert grainy("photo") == 0
    assert 0.2 < grainy("scan") < 0.5
