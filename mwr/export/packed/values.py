"""A graph's tensors as objects, so that its arithmetic reads like NumPy's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from mwr.bundle.graph_builder import GraphBuilder, element_type

_END = np.iinfo(np.int32).max


def _operator(kind: str, swapped: bool = False, dtype: Any = None) -> Callable[..., "Value"]:
    def apply(self: "Value", other: Any) -> "Value":
        first, second = (self.like(other), self) if swapped else (self, other)
        return first.op(kind, second, dtype=dtype)

    return apply


@dataclass(frozen=True, eq=False)
class Value:
    """Each operation adds nodes to the graph. A number or an array becomes a constant."""

    graph: GraphBuilder
    name: str
    dtype: Any = np.float32

    __array_ufunc__ = None  # So that `array * value` comes here too.
    __add__, __radd__ = _operator("Add"), _operator("Add", True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", True)
    __matmul__, __rmatmul__ = _operator("MatMul"), _operator("MatMul", True)
    __and__, __or__ = _operator("And"), _operator("Or")
    __lt__, __le__ = _operator("Less", dtype=bool), _operator("LessOrEqual", dtype=bool)
    __gt__, __ge__ = _operator("Greater", dtype=bool), _operator("GreaterOrEqual", dtype=bool)
    minimum, maximum = _operator("Min"), _operator("Max")

    def like(self, other: Any, dtype: Any = None) -> "Value":
        """A constant of this type, or of `dtype`. A `Value` stays as it is."""
        if isinstance(other, Value):
            return other
        dtype = dtype or self.dtype
        return Value(self.graph, self.graph.constant(other, dtype), dtype)

    def whole(self, other: Any) -> "Value":
        """The same as int64, which shapes and places are."""
        return self.like(other, np.int64).astype(np.int64)

    def op(self, kind: str, *others: Any, dtype: Any = None, **attributes: Any) -> "Value":
        """None leaves out an optional input."""
        names = ["" if each is None else self.like(each).name for each in others]
        name = self.graph.op(kind, self.name, *names, **attributes)
        return Value(self.graph, name, dtype or self.dtype)

    def astype(self, dtype: Any) -> "Value":
        if np.dtype(dtype) == np.dtype(self.dtype):
            return self
        return self.op("Cast", dtype=dtype, to=element_type(dtype))

    def __invert__(self) -> "Value":
        return self.op("Not")

    def __abs__(self) -> "Value":
        return self.op("Abs")

    def __getitem__(self, key: Any) -> "Value":
        """One place or one slice. In a tuple it is the last, after a `:` for each earlier axis."""
        axis, key = (len(key) - 1, key[-1]) if isinstance(key, tuple) else (0, key)
        if not isinstance(key, slice):
            return self.op("Gather", self.whole(key), axis=axis)
        return self.slice([key.start or 0], [_END if key.stop is None else key.stop], [axis])

    def slice(self, starts: Any, ends: Any, axes: list[int]) -> "Value":
        return self.op("Slice", *map(self.whole, (starts, ends, axes)))

    def floor(self) -> "Value":
        return self.op("Floor")

    def clip(self, least: Any, most: Any) -> "Value":
        return self.maximum(least).minimum(most)

    def where(self, yes: Any, no: Any) -> "Value":
        """Of two floats."""
        return self.op("Where", *(self.like(n, np.float32) for n in (yes, no)), dtype=np.float32)

    def sum(self, *axes: int) -> "Value":
        """Over those axes, or over all."""
        return self.op("ReduceSum", *([self.whole(axes)] if axes else []), keepdims=0)

    def count(self, *axes: int) -> "Value":
        """How many are true, as a float."""
        return self.astype(np.float32).sum(*axes)

    def sorted(self) -> tuple["Value", "Value"]:
        """Along the last axis, the greatest first, and the places that they came from."""
        values = self.op("TopK", self.op("Shape", dtype=np.int64, start=-1))
        self.graph.nodes[-1].output.append(places := f"{values.name}_places")
        return values, Value(self.graph, places, np.int64)

    def greatest(self) -> "Value":
        """Along the last axis. ReduceMax is written in another way from opset 18."""
        place = self.op("ArgMax", dtype=np.int64, axis=-1)
        return self.op("GatherElements", place, axis=-1).without_axis(-1)

    def least(self) -> "Value":
        return self.op("Neg").greatest().op("Neg")

    def range(self) -> "Value":
        """From 0 to below this number."""
        return self.like(0).op("Range", self, 1)

    def reshape(self, *shape: "int | Value") -> "Value":
        if all(isinstance(each, int) for each in shape):
            return self.op("Reshape", self.whole(shape))
        return self.op("Reshape", joined(*map(self.whole, shape)))

    def transpose(self, *axes: int) -> "Value":
        return self.op("Transpose", perm=axes)

    def with_axis(self, axis: int) -> "Value":
        return self.op("Unsqueeze", self.whole([axis]))

    def without_axis(self, axis: int) -> "Value":
        return self.op("Squeeze", self.whole([axis]))

    @property
    def shape(self) -> "Value":
        return self.op("Shape", dtype=np.int64)

    def described(self, shape: list[Any] | None = None) -> onnx.ValueInfoProto:
        return onnx.helper.make_tensor_value_info(self.name, element_type(self.dtype), shape)


def joined(*parts: Value) -> Value:
    """Numbers and vectors, as one vector."""
    first, *others = (each.reshape(-1) for each in parts)
    return first.op("Concat", *others, axis=0)


def either(condition: Value, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
    """Only the branch that is chosen runs."""
    branches = {}
    for name, branch in (("then_branch", yes), ("else_branch", no)):
        with condition.graph.subgraph() as body:
            result = branch().op("Identity")
            body.output.append(result.described())
        branches[name] = body
    return condition.op("If", dtype=result.dtype, **branches)


def for_each(rows: Value, work: Callable[[Value], Mapping[str, Value]]) -> dict[str, Value]:
    """The results of `work` for each row, in one more axis. With no rows they are empty."""
    graph, count = rows.graph, rows.shape[0]
    number = Value(graph, f"{count.name}_number", np.int64)
    going = Value(graph, f"{count.name}_going", bool)
    with graph.subgraph() as body:
        results = {name: each.op("Identity") for name, each in work(rows[number]).items()}
        body.input.extend([number.described([]), going.described([])])
        body.output.append(going.op("Identity").described([]))
        body.output.extend(each.described() for each in results.values())
    loop = count.op("Loop", count.like(True, bool), body=body).name
    graph.nodes[-1].output[:] = [f"{loop}_{name}" for name in results]
    return {name: Value(graph, f"{loop}_{name}", each.dtype) for name, each in results.items()}
