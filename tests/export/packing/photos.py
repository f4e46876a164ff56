"""Photos for the file that finds faces, and that file."""

from PIL import Image, ImageDraw, ImageFilter

from tests.clips import scene
from tests.support import AGES, mwr, portrait


def faces_file(made):
    return made("ages-faces.onnx", lambda out: mwr("pack", AGES, "--faces", "--out", out))


def fixed_file(made):
    options = ("--faces", "--frame", "640x480")
    return made("ages-fixed.onnx", lambda out: mwr("pack", AGES, *options, "--out", out))


def three_faces():
    """The largest is neither the first from the left nor the surest."""
    placed = (
        (portrait(130), (5, 200)),
        (portrait(330).rotate(14), (150, 20)),
        (portrait(), (500, 90)),
    )
    return scene((767, 431), *placed)


def tomato():
    image = Image.new("RGB", (320, 300), "white")
    draw = ImageDraw.Draw(image)
    draw.ellipse((40, 60, 280, 270), "#c8281e")
    draw.ellipse((90, 105, 130, 130), "#f0a090")
    draw.polygon(
        [(160, 40), (170, 65), (215, 70), (172, 85), (160, 110), (148, 85), (105, 70)], "green"
    )
    return image.filter(ImageFilter.GaussianBlur(2))
