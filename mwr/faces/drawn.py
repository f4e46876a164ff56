"""A drawing of a face, to check a detector with where there is no photo."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

LANDMARKS = np.array([39 + 46j, 61 + 46j, 50 + 58j, 41 + 70j, 59 + 70j]) / 100
"""Its eyes, nose and mouth corners, as shares of its side."""
# Each part's middle and radii in hundredths, and its colour.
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


def drawn_face(side: int) -> Image.Image:
    face = Image.new("RGBA", (side, side))
    for x, y, across, down, colour in _PARTS:
        box = [each * side / 100 for each in (x - across, y - down, x + across, y + down)]
        ImageDraw.Draw(face).ellipse(box, colour)
    return face.filter(ImageFilter.GaussianBlur(side / 120))
