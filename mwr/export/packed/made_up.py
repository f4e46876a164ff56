"""Pictures to check a packed file with, since a bundle holds none."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from mwr.data.images import Pixels
from mwr.runtime.probe import synthetic_images

# A face that the detector is sure of: each part's middle and radii in hundredths, and its colour.
_PARTS = (
    (50, 118, 46, 30, "#39445c"),
    (50, 82, 13, 16, "#a87a60"),
    (50, 42, 31, 35, "#33241c"),
    (50, 52, 26, 33, "#d6a584"),
    *((x, 39, 7, 1.4, "#4a3326") for x in (39, 61)),
    *((x, 46, 7.5, 4.5, "#b08268") for x in (39, 61)),
    *((x, 46, 5, 2.2, "#e8e0da") for x in (39, 61)),
    *((x, 46, 2.4, 2.4, "#2a1c16") for x in (39, 61)),
    (50, 60, 6, 2.6, "#a4705a"),
    (50, 55, 3, 5.5, "#e4b799"),
    (50, 70, 9.5, 3, "#b0605a"),
    (50, 70, 9, 0.7, "#5a2826"),
)


def made_up_photos(faces: bool) -> list[Pixels]:
    """Patterns of several sizes. With `faces`, two have a drawn face, and one has two."""
    sizes = (640, 480), (301, 403), (900, 500), (97, 64), (1, 1)
    patterns = map(Image.fromarray, synthetic_images(len(sizes), 64))
    photos = [each.resize(size) for each, size in zip(patterns, sizes, strict=True)]
    places = (
        (0, 200, (300, 90), 0),
        (1, 300, (0, 50), 6),
        (2, 420, (20, 30), -8),
        (2, 110, (700, 99), 0),
    )
    for photo, side, corner, degrees in places * faces:
        face = _drawn_face(side).rotate(degrees, Image.Resampling.BILINEAR)
        photos[photo].paste(face, corner, face)
    return list(map(np.asarray, photos))


def _drawn_face(side: int) -> Image.Image:
    face = Image.new("RGBA", (side, side))
    for x, y, across, down, colour in _PARTS:
        box = [each * side / 100 for each in (x - across, y - down, x + across, y + down)]
        ImageDraw.Draw(face).ellipse(box, colour)
    return face.filter(ImageFilter.GaussianBlur(side / 120))
