"""Pictures with their boxes and ranks drawn in."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from mwr.batch.sources import Item
from mwr.runtime.prediction import Prediction

_COLOUR = (0, 230, 120)


def caption(prediction: Prediction) -> str:
    if prediction.label:
        return prediction.label
    interval = " ({}-{})".format(*prediction.interval) if prediction.interval else ""
    return f"{prediction.rank}{interval}"


def draw(image: Image.Image, predictions: Sequence[Prediction]) -> Image.Image:
    image = image.copy()
    pen = ImageDraw.Draw(image)
    for prediction in predictions:
        x, y, width, height = prediction.box or (0, 0, *image.size)
        size, text = max(12, width // 7), caption(prediction)
        if prediction.box:
            pen.rectangle((x, y, x + width, y + height), outline=_COLOUR, width=max(2, width // 60))
        font, corner = ImageFont.load_default(size), (x + 3, max(0, y - 1.25 * size))
        left, top, right, bottom = pen.textbbox(corner, text, font)
        pen.rectangle((left - 3, top - 3, right + 3, bottom + 3), _COLOUR)
        pen.text(corner, text, "black", font)
    return image


class Gallery:
    """A folder of drawn pictures. A name that is taken gets a number, so nothing is replaced."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder

    def save(self, item: Item, image: Image.Image, predictions: Sequence[Prediction]) -> None:
        stem = Path(item.source).stem[:50].replace(":", "")
        stem += "" if item.frame is None else f"-{item.frame:06}"
        for copy in count(1):
            try:
                with (self.folder / f"{stem}{f'-{copy}' * (copy > 1)}.jpg").open("xb") as file:
                    return draw(image, predictions).save(file, "JPEG", quality=90)
            except FileExistsError:
                continue
