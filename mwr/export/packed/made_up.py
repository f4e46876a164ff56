"""Pictures to check a packed file with, since a bundle holds none."""

import numpy as np
from PIL import Image

from mwr.data.images import Pixels
from mwr.faces.drawn import drawn_face
from mwr.runtime.probe import synthetic_images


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
        face = drawn_face(side).rotate(degrees, Image.Resampling.BILINEAR)
        photos[photo].paste(face, corner, face)
    return list(map(np.asarray, photos))
