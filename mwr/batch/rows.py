"""The rows of results for each picture: one, or one for each face."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, tee
from typing import Any

from mwr.batch.drawing import Canvas
from mwr.batch.sources import Item
from mwr.data.images import load_image
from mwr.errors import ImageError
from mwr.runtime.prediction import Prediction
from mwr.runtime.predictor import Predictor

Row = dict[str, Any]


def error_rows(source: str, error: ImageError) -> list[Row]:
    return [{"source": source, "error": str(error)}]


def picture_rows(place: Row, found: Sequence[Prediction], faces: bool) -> list[Row]:
    if not faces:
        return [place | found[0].as_dict()]
    start = place | {"faces": len(found)}
    return [start | {"face": n} | each.as_dict() for n, each in enumerate(found)] or [start]


@dataclass(frozen=True)
class Ranker:
    model: Predictor
    faces: bool = False
    trace: bool = False
    canvas: Canvas | None = None
    every: int = 1

    def __call__(self, items: Iterable[Item]) -> Iterator[list[Row]]:
        for are_videos, some in groupby(items, lambda item: item.video):
            if are_videos:
                for item in some:
                    yield from self._video(item)
            elif self.faces or self.canvas:
                # These are held at full size, so many must need no more memory than one.
                yield from map(self._alone, some)
            else:
                named, read = tee(some)
                results = self.model.predict_stream((each.image for each in read), trace=self.trace)  # type: ignore[misc]
                yield from map(self._single, named, results)

    def _single(self, item: Item, result: Prediction | ImageError) -> list[Row]:
        if isinstance(result, ImageError):
            return error_rows(item.source, result)
        return picture_rows({"source": item.source}, [result], faces=False)

    def _alone(self, item: Item) -> list[Row]:
        if isinstance(item.image, ImageError):
            return error_rows(item.source, item.image)
        try:
            if self.faces:
                found = self.model.predict_faces(item.image, trace=self.trace)
            else:
                found = [self.model.predict(item.image, trace=self.trace)]
            if self.canvas:
                bits = self.model.manifest.preprocessing.bits
                self.canvas.save(item.source, load_image(item.image, bits=bits), found)
        except ImageError as error:
            return error_rows(item.source, _plain(error))
        return picture_rows({"source": item.source}, found, self.faces)

    def _video(self, item: Item) -> Iterator[list[Row]]:
        """A resumed video is ranked from its start, so that its tracks are the same."""
        options: dict[str, Any] = {"faces": self.faces, "every": self.every, "trace": self.trace}
        try:
            for each in self.model.predict_video(str(item.image), **options):
                if each.frame < item.first_frame:
                    continue
                if self.canvas:
                    self.canvas.save(item.source, each.image, each.predictions, each)
                place = {"source": item.source, "frame": each.frame, "time": each.time}
                yield picture_rows(place, each.predictions, self.faces)
        except ImageError as error:
            yield error_rows(item.source, _plain(error))


def _plain(error: ImageError) -> ImageError:
    """Its cause is the message without the file's name."""
    return error.__cause__ if isinstance(error.__cause__, ImageError) else error
