import numpy as np
import pytest
from PIL import Image, ImageDraw

from mwr.data.images.pictures import Photo
from mwr.data.images.preprocessing import FACE_TEMPLATE
from mwr.faces.alignment import align


@pytest.mark.parametrize(("scale", "angle"), [(90, 0.0), (150, 0.5), (700, -0.3)])
def test_alignment_puts_the_landmarks_on_the_template(scale, angle):
    places = (np.array(FACE_TEMPLATE) @ [1, 1j] - (0.5 + 0.5j)) * scale * np.exp(1j * angle)
    points = np.round(np.c_[places.real, places.imag] + [520, 480])
    image, radius = Image.new("RGB", (1000, 1000)), scale // 30
    for x, y in points:
        ImageDraw.Draw(image).ellipse((x - radius, y - radius, x + radius, y + radius), "white")
    crop = np.asarray(
        align(Photo(image), points @ [1, 1j], np.array(FACE_TEMPLATE) @ [100, 100j], 100)
    )[..., 0]
    assert all(crop[round(100 * y), round(100 * x)] > 200 for x, y in FACE_TEMPLATE)
    assert crop.mean() < 10


@pytest.mark.parametrize("scale", [1.9, 2.6, 3.3, 7.7])
def test_stripes_too_fine_for_the_crop_turn_grey(scale):
    stripes = np.indices((900, 900))[1] % 2 * 255
    photo, targets = Photo(Image.fromarray(np.uint8(stripes)).convert("RGB")), np.array([20, 80j])
    assert align(photo, targets * scale + 50 + 50j, targets, 100).std() < 35
