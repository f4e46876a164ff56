import numpy as np
import pytest
from PIL import Image, ImageDraw

from mwr.data.preprocessing import FACE_TEMPLATE
from mwr.faces.alignment import align


@pytest.mark.parametrize(("scale", "angle"), [(90, 0.0), (150, 0.5), (700, -0.3)])
def test_alignment_puts_the_landmarks_on_the_template(scale, angle):
    places = (np.array(FACE_TEMPLATE) @ [1, 1j] - (0.5 + 0.5j)) * scale * np.exp(1j * angle)
    points = np.round(np.c_[places.real, places.imag] + [520, 480])
    image, radius = Image.new("RGB", (1000, 1000)), scale // 30
    for x, y in points:
        ImageDraw.Draw(image).ellipse((x - radius, y - radius, x + radius, y + radius), "white")
    crop = np.asarray(align(image, points, FACE_TEMPLATE, 100))[..., 0]
    assert all(crop[round(100 * y), round(100 * x)] > 200 for x, y in FACE_TEMPLATE)
    assert crop.mean() < 10
