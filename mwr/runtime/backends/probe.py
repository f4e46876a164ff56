"""The probe: what a backend must reproduce before its first use.

A bundle holds one made-up image and its results. A backend that gives those for that image alone
is trusted on other images alone, and its batches are held to those results, row by row. Every row
differs, so an engine that mixes up rows fails.
"""

import random
from collections.abc import Sequence

import numpy as np
from PIL import Image

from mwr.data.images.loading import Pixels
from mwr.errors import BackendError
from mwr.method.arrays import Array, Arrays
from mwr.method.regressors import Method

FEATURES, NEIGHBOURS = -2, -1
Outputs = dict[int, Array]
"""A batch's results: a table under each regressor's number, and `FEATURES` and `NEIGHBOURS`."""

# The features' relative error, and the mean error of rho. They catch a wrong kernel, and
# leave room for another order of rounding.
_TOLERANCES = {"fp32": (0.01, 0.02), "fp16": (0.05, 0.1), "bf16": (0.1, 0.15), "int8": (0.25, 0.3)}


class ProbeError(BackendError):
    """An engine ran, and gave a wrong result."""

    def __init__(self, part: str, rows: int) -> None:
        super().__init__(f"{part} does not reproduce the bundle's probe in a batch of {rows}")


def synthetic_images(count: int, size: int) -> Pixels:
    """Smooth seeded patterns with a photo's range of tones."""
    rng = random.Random(0)  # Importing numpy.random would add 4 MB to every process.
    images = []
    for index in range(count):
        cells = 4 + 3 * (index % 5)
        noise = np.frombuffer(rng.randbytes(4 * cells**2), np.uint8).reshape(cells, cells, 4) / 255
        coarse = 40 + 140 * noise[..., :1] + 60 * noise[..., 1:]
        small = Image.fromarray(coarse.astype(np.uint8))
        images.append(np.asarray(small.resize((size, size), Image.Resampling.BICUBIC)))
    return np.stack(images)


def rho_errors(method: Method, regressor: int, found: Array, expected: Array) -> Array:
    """For each row, the mean difference of two tables, in half-widths of each window."""
    halves = [(w.upper - w.lower) / 2 for w in method.regressors[regressor].windows]
    errors: Array = np.mean(np.abs(found - expected) / halves, axis=-1)
    return errors


def joined(parts: Sequence[Outputs]) -> Outputs:
    """The rows of several batches as one."""
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


class Probe:
    def __init__(self, method: Method, precision: str, arrays: Arrays) -> None:
        self.method, self.arrays = method, arrays
        self._feature_limit, self._rho_limit = _TOLERANCES[precision]

    def images(self, count: int) -> Pixels:
        """Different images. The first is the bundle's own."""
        images = synthetic_images(count, len(self.arrays["probe_image"]))
        images[0] = self.arrays["probe_image"]
        return images

    def features(self, count: int) -> Array:
        """Inputs for the heads: references from the least rank to the greatest.

        Made-up images can all look alike to a head, and these do not.
        """
        order = np.argsort(self.arrays["ranks"], kind="stable")
        places = np.linspace(0, len(order) - 1, count).round().astype(int)
        features: Array = self.arrays["references"][order[places]]
        return features

    def check_stored(self, encoder: int, found: Outputs) -> None:
        """Hold the first row, which is for the bundle's own image, to the bundle."""
        stored = {key: self.arrays[f"probe_estimates_{key}"][None] for key in found if key >= 0}
        stored[FEATURES] = self.arrays[f"probe_features_{encoder}"][None]
        self.check(encoder, {key: rows[:1] for key, rows in found.items()}, stored)

    def check(self, encoder: int, found: Outputs, expected: Outputs) -> None:
        count = len(found[FEATURES])
        if not self._same_features(found[FEATURES], expected[FEATURES]):
            raise ProbeError(f"encoder {encoder}", count)
        for index in (key for key in found if key >= 0):
            errors = rho_errors(self.method, index, found[index], expected[index])
            if not np.all(errors <= self._rho_limit):
                raise ProbeError(f"the {self.method.regressors[index].name} head", count)
        if NEIGHBOURS in found and not self._nearest(found[FEATURES], found[NEIGHBOURS]):
            raise ProbeError("the neighbour search", count)

    def _same_features(self, found: Array, expected: Array) -> bool:
        lengths, own = np.linalg.norm(expected, axis=1), np.linalg.norm(found - expected, axis=1)
        if not np.all(own <= self._feature_limit * lengths + 1e-6):
            return False
        # Rows can be alike within that limit. One that is far closer to another's result moved.
        closest = np.array([np.linalg.norm(expected - row, axis=1).min() for row in found])
        return not np.any((own > 1e-3 * lengths) & (closest < own / 10))

    def _nearest(self, features: Array, neighbours: Array) -> bool:
        """Near ties may fall either way, so this compares distances and not places."""
        references, last = self.arrays["references"], self.method.neighbours - 1
        if neighbours.min() < 0 or neighbours.max() >= len(references):
            return False
        for row, found in zip(features, neighbours, strict=True):
            # Not `@`, which would leave BLAS threads spinning beside the model's own.
            halves = self.arrays["half_norms"] - np.einsum("rf,f->r", references, row)
            nearest = references[np.argpartition(halves, last)[: last + 1]]
            true, given = (np.linalg.norm(r - row, axis=1) for r in (nearest, references[found]))
            if given.max() > 1.02 * true.max() + 1e-3 * np.linalg.norm(row):
                return False
        return True
