"""Short names for NumPy's array types, and a matrix product that stays on its thread."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]

# BLAS shares a larger product between threads, which then spin beside the encoder's.
_PRODUCT_SIZE = 1 << 18


def product(rows: Array, matrix: Array) -> Array:
    step = max(1, _PRODUCT_SIZE // matrix.size)
    if len(rows) <= step:
        return np.asarray(rows.dot(matrix))
    return np.concatenate([rows[at : at + step] @ matrix for at in range(0, len(rows), step)])
