"""How the older formats differ. The rest of the code sees only today's.

What their manifests lack has a default in `Manifest`, which keeps their results as they were.
"""

import numpy as np

from mwr.bundle.familiarity import familiarity_arrays
from mwr.bundle.manifest import Manifest
from mwr.method.arrays import Arrays
from mwr.method.regressors import GLOBAL


def check_format(manifest: Manifest) -> None:
    """The release that reads only that format would give other results."""
    if manifest.format_version < 2 and (
        manifest.units or manifest.correction or manifest.method.average_circles
    ):
        raise ValueError("units, a correction and averaged circles need format 2")
    if manifest.format_version < 3 and (
        manifest.subject
        or manifest.distribution
        or not all(each.auto for each in manifest.variants)
    ):
        raise ValueError("a subject, a distribution and a precision passed over need format 3")


def completed(arrays: Arrays, manifest: Manifest) -> Arrays:
    """The arrays of format 1, which a bundle that was adapted from it still has."""
    if "whitening" in arrays:
        return arrays
    # It names only the references at the ends of windows.
    windows = manifest.method.regressors[GLOBAL].windows
    named = {e.index: e.file for w in windows for e in (w.lower_reference, w.upper_reference)}
    files = np.array([named.get(place, "") for place in range(len(arrays["ranks"]))])
    familiarity = familiarity_arrays(arrays["references"], manifest.method.neighbours)
    return arrays | familiarity | {"files": files}
