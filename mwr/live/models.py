"""The one or two models that all sources share."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from mwr.bundle.subject import PICTURES
from mwr.bundle.thin.completing import open_whole
from mwr.data.images.pictures import Picture
from mwr.errors import InputError
from mwr.faces.impressions import Impression, Impressions
from mwr.faces.looks import Detection
from mwr.files import PathLike
from mwr.method.units import Rank
from mwr.runtime.predictor import Predictor
from mwr.runtime.results.chances import Extras, as_texts
from mwr.runtime.scheduling.sharing import Shared
from mwr.runtime.video.people import People
from mwr.runtime.video.scene import Scene


@dataclass(frozen=True)
class Opinion:
    model: str
    rank: Rank
    chance: float
    """NaN where there is a doubt."""
    doubt: str | None


Confirm = Callable[[Sequence[tuple[Picture, Detection]]], Future[Opinion]]


class Model:
    """It is closed with the stack."""

    def __init__(
        self, bundle: PathLike, threshold: str | None, stack: ExitStack, **options: Any
    ) -> None:
        self.name, self._threshold = os.fspath(bundle), threshold
        manifest = open_whole(bundle, options.get("cache_dir")).manifest
        if manifest.subject == PICTURES or options.get("aligned"):
            raise InputError(
                f"watch follows faces, and {self.name} would rank whole pictures: use mwr predict, "
                "or predict_video in Python"
            )
        self.people = People(manifest, Extras(at_least=as_texts(threshold)))
        self.predictor = stack.enter_context(Predictor(bundle, **options))
        self._finder = self.predictor.face_finder()
        self._rank = Shared(self.predictor.ranker.impressions)

    def scene(self, live: bool) -> Scene:
        cropper, calls = self.predictor.cropper(faces=True), self.predictor.calls
        return Scene(cropper, self._rank, calls, self.people.step, only_people=True, live=live)

    def chance(self, seen: Impression) -> float:
        """Rounded, since its last digits depend on which faces shared a batch."""
        chances = self.people.chances(seen).get("at_least", {})
        return round(float(chances.get(self._threshold, math.nan)), 5)

    def opinion(self, mean: Impression) -> Opinion:
        return Opinion(self.name, self.people.rank(mean.place), self.chance(mean), mean.doubt)

    def asked_beside(self, stack: ExitStack) -> Confirm:
        """For its opinion of faces that another model has followed, on a thread of its own."""
        beside = stack.enter_context(ThreadPoolExecutor(1, "mwr-confirm"))
        return lambda views: beside.submit(self._look_at, views)

    def _look_at(self, views: Sequence[tuple[Picture, Detection]]) -> Opinion:
        seen, prepare, faces = Impressions(), self.predictor.manifest.preprocessing, []
        with self.predictor.calls:
            for picture, face in views:
                with self._finder.detector.hold([picture]) as (held,):
                    faces += self._finder.aligned([(held, [face])], prepare)[0]
            for _, impression in self._rank(faces):
                seen.add(impression)
        return self.opinion(seen.mean)
