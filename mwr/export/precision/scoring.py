"""Whether a lower precision is as good as the most exact, on labelled images."""

import time
from collections.abc import Sequence
from functools import cache

import numpy as np
from msgspec import structs

from mwr.bundle.manifest import Scores, Variant
from mwr.data.lists.samples import Sample, prepared
from mwr.data.lists.subsets import spread
from mwr.export.draft import Draft
from mwr.method.arrays import Array
from mwr.progress import progress
from mwr.runtime.agreement import ranked

# FP16 rounds so finely that it either overflows, which any image shows, or changes next to nothing.
LEAST_IMAGES = {"fp16": 1, "bf16": 100, "int8": 100}
_MOST_IMAGES = {"fp16": 200, "bf16": 600, "int8": 600}
_MORE_ERROR, _MOST_FAR = 0.02, 0.05
_BATCH = 50


class Judge:
    def __init__(self, draft: Draft, samples: Sequence[Sample]) -> None:
        self._draft, self._samples, self._ranks = draft, samples, cache(self._run)

    def judged(self, variant: Variant, most: int | None = None) -> tuple[Variant, str]:
        """The variant with its scores, and the verdict in words."""
        count = min(len(self._samples), most or _MOST_IMAGES[variant.precision])
        exact, exact_seconds = self._ranks(self._draft.manifest.variants[0], count)
        found, seconds = self._run(variant, count)
        truth = np.array([sample.label for sample in spread(self._samples, count)])
        errors, exact_errors, moves = (
            np.abs(a - b) for a, b in ((found, truth), (exact, truth), (found, exact))
        )
        speed = round(exact_seconds / seconds, 2) if variant.device == "cpu" else None
        figures = errors, exact_errors, moves > 0, moves > exact_errors.mean()
        mae, exact_mae, changed, far = (round(float(each.mean()), 4) for each in figures)
        scores = Scores(count, mae, exact_mae, changed, far, speed)
        fault = _fault(variant.precision, scores, errors - exact_errors)
        verdict = (
            f"{variant.form} on {count} images: MAE {mae:.3g} beside {exact_mae:.3g}, "
            f"{changed:.0%} of the ranks changed{f', {speed:.2f} times as fast' if speed else ''}"
        )
        verdict += f". auto passes over it, since {fault}" if fault else ""
        return structs.replace(variant, scores=scores, auto=not fault), verdict

    def _run(self, variant: Variant, count: int) -> tuple[Array, float]:
        samples, manifest = spread(self._samples, count), self._draft.manifest
        ranks, seconds = [], 0.0
        with self._draft.backend(variant) as backend:
            for start in progress(range(0, count, _BATCH), f"scoring {variant.form}"):
                images = prepared(samples[start : start + _BATCH], manifest.preprocessing)
                began = time.perf_counter()
                ranks.append(ranked(manifest, backend, images, len(images)).rank)
                seconds += time.perf_counter() - began
        return np.concatenate(ranks), seconds


def _fault(precision: str, scores: Scores, more_error: Array) -> str | None:
    """One image is forgiven each time, since it may lie on a rounding edge."""
    if scores.images < LEAST_IMAGES[precision]:
        return f"it takes {LEAST_IMAGES[precision]} images to show that it is no worse"
    if (more_error.sum() - more_error.max()) / scores.images > _MORE_ERROR * scores.exact_mae:
        return f"its error is over {_MORE_ERROR:.0%} greater"
    if scores.far > max(_MOST_FAR, 1.5 / scores.images):
        return f"{scores.far:.0%} of the ranks moved by more than the model's own error"
    return "it is slower" if scores.speed and scores.speed < 1 else None
