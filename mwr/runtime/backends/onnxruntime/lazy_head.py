"""A head for one image on the CPU, which scores a window only when the walk reads it.

The head's graph scores every window, and one walk reads about five. For a small encoder the rest
would cost a quarter of its time. This does the graph's arithmetic in NumPy, with the graph's own
weights, and the probe holds it to the graph's results.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mwr.errors import require
from mwr.method.arrays import Array, Arrays
from mwr.method.walk import Method
from mwr.runtime.backends.onnxruntime.search import NeighbourSearch

# Field numbers of onnx.proto. Importing the onnx package for them would slow every start.
_GRAPH, _INITIALIZER, _DATA_TYPE, _NAME, _RAW_DATA = 7, 5, 2, 8, 9
_FLOAT_TYPES = {1: "<f4", 10: "<f2"}


def _fields(message: bytes) -> list[tuple[int, Any]]:
    parsed = require("google.protobuf.empty_pb2", "cpu").Empty.FromString(message)
    fields = require("google.protobuf.unknown_fields", "cpu").UnknownFieldSet(parsed)
    return [(field.field_number, field.data) for field in fields]


def _weights(graph: Path) -> Arrays:
    """The graph's floating-point weights by name, each flat and in FP32."""
    inner = _fields(dict(_fields(graph.read_bytes()))[_GRAPH])
    tensors = [dict(_fields(data)) for number, data in inner if number == _INITIALIZER]
    return {
        each[_NAME].decode(): np.frombuffer(each[_RAW_DATA], kind).astype(np.float32)
        for each in tensors
        if (kind := _FLOAT_TYPES.get(each[_DATA_TYPE]))
    }


def _as_blocks(matrix: Array) -> Array:
    """Rows in blocks too small for BLAS to share between threads, which would then spin beside
    the encoder's. `(blocks @ vector).ravel()` is the plain product.
    """
    rows, width = matrix.shape
    height = max(n for n in range(1, max(1, 8192 // width) + 1) if rows % n == 0)
    return np.ascontiguousarray(matrix).reshape(-1, height, width)


class _Head:
    def __init__(self, graph: Path, method: Method, index: int, window_terms: Array) -> None:
        weights, hidden = _weights(graph), window_terms.shape[1]
        self.first = _as_blocks(weights["first"].reshape(-1, hidden).T)
        self.second = _as_blocks(weights["second"].reshape(-1, hidden).T)
        # relu(x + b) is max(x, -b) + b, and the last layer takes that b into its own bias.
        self.floor, self.last = -weights["second_bias"], weights["last"]
        self.bias = float(weights["last_bias"][0] + self.last @ weights["second_bias"])
        self.window_terms, self.zeros = window_terms, np.zeros(hidden, np.float32)
        self.method, self.index = method, index

    def estimate(self, own_term: Array, column: int) -> float:
        hidden = self.second @ np.maximum(own_term + self.window_terms[column], self.zeros)
        rho = math.tanh(float(np.maximum(hidden.ravel(), self.floor).dot(self.last)) + self.bias)
        return float(self.method.estimate(self.index, rho, column))


class _Row(Sequence[float]):
    """One image's row of a head's table."""

    def __init__(self, head: _Head, features: Array) -> None:
        self._head, self._own_term = head, (head.first @ features).ravel()
        self._known: dict[int, float] = {}

    def __len__(self) -> int:
        return len(self._head.window_terms)

    def __getitem__(self, column: Any) -> Any:
        if column not in self._known:
            self._known[column] = self._head.estimate(self._own_term, column)
        return self._known[column]


class LazyHeads:
    """Every head of a bundle, and the neighbour search that the global head's graph includes."""

    def __init__(self, graphs: Sequence[Path], method: Method, arrays: Arrays) -> None:
        self._heads = [
            _Head(graph, method, index, arrays[f"window_terms_{index}"])
            for index, graph in enumerate(graphs)
        ]
        self._search = NeighbourSearch(
            arrays["references"], arrays["half_norms"], method.neighbours
        )

    def run(self, index: int, features: Array) -> list[Any]:
        """What the head's graph gives for a batch of this one image."""
        table = [_Row(self._heads[index], features)]
        return [table] if index else [table, self._search(features)[None]]
