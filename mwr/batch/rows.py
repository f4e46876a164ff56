"""The rows of results for each picture: one, or one for each face."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, tee
from typing import Any

from mwr.batch.drawing import Gallery
from mwr.batch.sources import Item
from mwr.data.images import load_image
from mwr.errors import ImageError
from mwr.runtime.prediction import Prediction
from mwr.runtime.predictor import Predictor
from mwr.runtime.prefetch import prefetch

Row = dict[str, Any]


def place(item: Item) -> Row:
    return {"source": item.source} | ({} if item.frame is None else {"frame": item.frame})


def error_rows(item: Item, error: ImageError) -> list[Row]:
    return [place(item) | {"error": str(error)}]


@dataclass(frozen=True)
class Ranker:
    model: Predictor
    faces: bool = False
    trace: bool = False
    gallery: Gallery | None = None

    def __call__(self, items: Iterable[Item]) -> Iterator[list[Row]]:
        for are_frames, some in groupby(items, lambda item: item.frame is not None):
            if are_frames:
                yield from prefetch(self._alone, some, depth=2)
            elif self.faces or self.gallery:
                # These are held at full size, so many must need no more memory than one.
                yield from map(self._alone, some)
            else:
                named, read = tee(some)
                results = self.model.predict_stream((each.image for each in read), trace=self.trace)  # type: ignore[misc]
                yield from map(self._single, named, results)

    def _single(self, item: Item, result: Prediction | ImageError) -> list[Row]:
        if isinstance(result, ImageError):
            return error_rows(item, result)
        return [place(item) | result.as_dict()]

    def _alone(self, item: Item) -> list[Row]:
        if isinstance(item.image, ImageError):
            return error_rows(item, item.image)
        try:
            if self.faces:
                found = self.model.predict_faces(item.image, trace=self.trace)
            else:
                found = [self.model.predict(item.image, trace=self.trace)]
            if self.gallery:
                self.gallery.save(item, load_image(item.image), found)
        except ImageError as error:
            # Its cause is the message without the file's name.
            plain = error.__cause__ if isinstance(error.__cause__, ImageError) else error
            return error_rows(item, plain)
        if not self.faces:
            return self._single(item, found[0])
        start = place(item) | {"faces": len(found)}
        return [start | {"face": n} | each.as_dict() for n, each in enumerate(found)] or [start]
