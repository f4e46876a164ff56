"""The rows of results for each picture: one, or one for each face."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, tee
from typing import Any, get_type_hints

from mwr.batch.drawing import Canvas, draw
from mwr.batch.sources import Item
from mwr.data.images.loading import FramesError, load_picture
from mwr.errors import ImageError
from mwr.faces.tracking import Track
from mwr.runtime.crops import Cropper
from mwr.runtime.predictor import Predictor, Result
from mwr.runtime.results.chances import NO_EXTRAS, Extras
from mwr.runtime.results.prediction import Prediction
from mwr.runtime.video.ranking import VideoRanker

Row = dict[str, Any]
ROW_TYPES = {"source": str, "frame": int, "faces": int, "face": int}
ROW_TYPES |= get_type_hints(Prediction) | {"error": str, "faces": int}
"""Every field that a row can have."""


def error_rows(source: str, error: BaseException) -> list[Row]:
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
    """Whether it finds them. A model of faces must be told so too."""
    trace: bool = False
    canvas: Canvas | None = None
    every: int = 1
    extras: Extras = NO_EXTRAS
    meet: Callable[[Track], None] | None = None
    """Where only people are asked for, this is given the track of each face in a video."""

    def __call__(self, items: Iterable[Item]) -> Iterator[list[Row]]:
        for are_videos, some in groupby(items, lambda item: item.video):
            if are_videos:
                for item in some:
                    yield from self._video(item)
            elif self.canvas:
                # These are held at full size, so many must need no more memory than one.
                for item in some:
                    yield from self._pictures(item, self._drawn(item))
            else:
                named, read = tee(some)
                images: Any = (each.image for each in read)
                results = self.model.rank_each(images, self._cropper, self.trace, self.extras)
                for item, result in zip(named, results, strict=True):
                    yield from self._pictures(item, result)

    @property
    def _cropper(self) -> Cropper:
        return self.model.cropper(self.faces, aligned=not self.faces, single=True)

    def _pictures(self, item: Item, result: Result) -> Iterator[list[Row]]:
        if isinstance(result, FramesError):  # Its name hid that.
            yield from self._video(item)
        elif isinstance(result, ImageError):
            yield error_rows(item.source, result)
        else:
            yield picture_rows({"source": item.source}, result, self.faces)

    def _drawn(self, item: Item) -> Result:
        try:
            if isinstance(item.image, ImageError):
                raise item.image
            bits = self.model.manifest.preprocessing.bits
            image = load_picture(item.image, False, None, bits, single=True)
        except ImageError as error:
            return error
        (found,) = self.model.rank_each([image], self._cropper, self.trace, self.extras)
        if self.canvas and isinstance(found, list):
            self.canvas.save({"source": item.source}, draw(image, found))
        return found

    def _video(self, item: Item) -> Iterator[list[Row]]:
        """A resumed video is ranked from its start, so that its tracks are the same."""
        model, only_people = self.model, bool(self.meet and not self.canvas)
        parts = model.ranker, self._cropper, model.calls, self.trace, self.extras
        video = VideoRanker(*parts, only_people, self.meet)
        try:
            for each in video.of_source(str(item.image), self.every, model.options.camera_cert):
                if each.frame < item.first_frame:
                    continue
                place = {"source": item.source, "frame": each.frame, "time": each.time}
                if self.canvas:
                    drawn = draw(each.image, each.predictions, self.model.manifest.classes)
                    self.canvas.save(place, drawn)
                yield picture_rows(place, each.predictions, self.faces)
        except ImageError as error:
            # Its cause is the message without the file's name.
            yield error_rows(item.source, error.__cause__ or error)
