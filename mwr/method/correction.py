"""What `mwr adapt` adds to a model: a correction of the walk's result."""

from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct

from mwr.method.arrays import Array
from mwr.method.windows import Span


class Correction(Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    values: tuple[float, ...]
    """What the walk's value becomes, at each whole number from the least rank to the greatest."""
    weights: tuple[float, ...]
    """Their product with the global encoder's features is added to that."""

    @cached_property
    def _arrays(self) -> tuple[Array, Array, Array]:
        return np.arange(float(len(self.values))), np.array(self.values), np.array(self.weights)

    def apply(self, value: Any, features: Array, ranks: Span) -> Any:
        """The corrected value of one image, or of each in a batch. It stays within `ranks`."""
        places, values, weights = self._arrays
        corrected = np.interp(value - ranks[0], places, values) + features.dot(weights)
        return np.minimum(np.maximum(corrected, ranks[0]), ranks[1])
