"""The probe: a made-up image whose results are in the bundle, for an engine to reproduce."""

import numpy as np
from PIL import Image

from mwr.errors import BackendError
from mwr.images import Pixels
from mwr.runtime.backend import Tables
from mwr.runtime.bundle import Array, Arrays
from mwr.walk import Method

# The features' relative error, and the mean error of rho. They catch a wrong kernel, and
# leave room for another order of rounding.
_TOLERANCES = {"fp32": (0.01, 0.02), "fp16": (0.05, 0.1), "int8": (0.25, 0.3)}


class ProbeError(BackendError):
    """An engine ran, and gave a wrong result."""


def synthetic_images(count: int, size: int) -> Pixels:
    """Smooth seeded patterns with a photo's range of tones."""
    rng = np.random.default_rng(0)
    images = []
    for index in range(count):
        cells = 4 + 3 * (index % 5)
        coarse = rng.uniform(40, 180, (cells, cells, 1)) + rng.uniform(0, 60, (cells, cells, 3))
        small = Image.fromarray(coarse.astype(np.uint8))
        images.append(np.asarray(small.resize((size, size), Image.Resampling.BICUBIC)))
    return np.stack(images)


def rho_error(method: Method, regressor: int, found: Array, expected: Array) -> float:
    """The mean difference of two tables, in half-widths of each window."""
    halves = [(w.upper - w.lower) / 2 for w in method.regressors[regressor].windows]
    return float(np.mean(np.abs(found - expected) / halves))


def check_probe(
    method: Method,
    precision: str,
    arrays: Arrays,
    encoder: int,
    features: Array,
    tables: Tables,
    neighbours: Array | None,
) -> None:
    """Hold one encoder and its heads to the bundle. Every row is a result for the probe."""
    feature_limit, rho_limit = _TOLERANCES[precision]
    expected = arrays[f"probe_features_{encoder}"]
    miss = np.linalg.norm(features - expected, axis=1).max()
    if not miss <= feature_limit * np.linalg.norm(expected) + 1e-6:
        raise ProbeError(f"encoder {encoder} does not reproduce the bundle's probe")
    for index, table in tables.items():
        wanted = arrays[f"probe_estimates_{index}"]
        if not all(rho_error(method, index, row, wanted) <= rho_limit for row in table):
            name = method.regressors[index].name
            raise ProbeError(f"the {name} head does not reproduce the bundle's probe")
    if neighbours is not None:
        # Near ties may fall either way, so compare distances and not places.
        distances = np.linalg.norm(arrays["references"] - features[0], axis=1)
        limit = 1.02 * np.sort(distances)[method.neighbours - 1] + 1e-3 * np.linalg.norm(expected)
        if not np.isin(neighbours, np.flatnonzero(distances <= limit)).all():
            raise ProbeError("the neighbour search does not reproduce the bundle's probe")
