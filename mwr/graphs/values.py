"""The one way in which we write a graph: its tensors are objects, and read like NumPy's arrays."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from mwr.graphs.models import IR_VERSION, OPSET, opset_of

_END = np.iinfo(np.int32).max

Shape = Sequence[int | str | None]


def _element_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class Graph:
    """It collects what its `Value`s do. `prefix` keeps its names apart from another graph's."""

    def __init__(self, prefix: str = "") -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.opset, self._prefix, self._numbers = OPSET, prefix, count()

    def new_name(self, kind: str) -> str:
        return f"{self._prefix}{kind.lower()}_{next(self._numbers)}"

    def input(self, name: str, dtype: Any, shape: Shape) -> "Value":
        value = Value(self, name, dtype)
        self.inputs.append(value.described(shape))
        return value

    def constant(self, array: Any, dtype: Any, name: str | None = None) -> "Value":
        name = name or self.new_name("constant")
        self.weights.append(numpy_helper.from_array(np.asarray(array, dtype), name))
        return Value(self, name, dtype)

    def include(
        self, model: onnx.ModelProto, prefix: str, inputs: Mapping[str, "Value"]
    ) -> dict[str, "Value"]:
        """The outputs of another model for those inputs. Its names get `prefix`."""
        if not all(node.name for node in model.graph.node):
            model = copy.deepcopy(model)
            for number, node in enumerate(model.graph.node):
                node.name = node.name or f"unnamed_{number}"
        model = onnx.compose.add_prefix(model, prefix)
        self.opset = max(self.opset, opset_of(model))  # Our operators mean the same in any.
        fed = {prefix + name: value.name for name, value in inputs.items()}
        for node in model.graph.node:
            node.input[:] = [fed.get(name, name) for name in node.input]
            del node.metadata_props[:]  # An exporter's notes hold the paths of its machine.
            node.doc_string = ""
        self.nodes += model.graph.node
        self.weights += model.graph.initializer
        return {e.name.removeprefix(prefix): self.value_of(e) for e in model.graph.output}

    def value_of(self, described: onnx.ValueInfoProto) -> "Value":
        dtype = helper.tensor_dtype_to_np_dtype(described.type.tensor_type.elem_type)
        return Value(self, described.name, dtype)

    def model(self, name: str, **outputs: tuple["Value", Shape | None]) -> onnx.ModelProto:
        """It names no release of ours, since a file's checksum is in its engine's cache key."""
        described, read = [], {name for node in self.nodes for name in node.input}
        casts = {node.output[0]: node for node in self.nodes if node.op_type == "Cast"}
        for key, (value, shape) in outputs.items():
            if value.dtype == np.uint8 and value.name in casts.keys() - read:
                # TensorRT refuses uint8 between two nodes, also if the second only names it.
                casts[value.name].output[0], value = key, Value(self, key, value.dtype)
            described.append(value.named(key).described(shape))
        return helper.make_model(
            helper.make_graph(self.nodes, name, self.inputs, described, self.weights),
            opset_imports=[helper.make_opsetid("", self.opset)],
            ir_version=IR_VERSION,
            producer_name="mwr-deploy",
        )


def _operator(kind: str, swapped: bool = False, dtype: Any = None) -> Callable[..., "Value"]:
    def apply(self: "Value", other: Any) -> "Value":
        first, second = (self.like(other), self) if swapped else (self, other)
        return first.op(kind, second, dtype=dtype)

    return apply


@dataclass(frozen=True, eq=False)
class Value:
    """Each operation adds nodes to the graph. A number or an array becomes a constant."""

    graph: Graph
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
    equals = _operator("Equal", dtype=bool)
    minimum, maximum = _operator("Min"), _operator("Max")

    def like(self, other: Any, dtype: Any = None) -> "Value":
        """A constant of this type, or of `dtype`. A `Value` stays as it is."""
        return (
            other if isinstance(other, Value) else self.graph.constant(other, dtype or self.dtype)
        )

    def whole(self, other: Any) -> "Value":
        """The same as int64, which shapes and places are."""
        return self.like(other, np.int64).astype(np.int64)

    def op(self, kind: str, *others: Any, dtype: Any = None, **attributes: Any) -> "Value":
        """None leaves out an optional input."""
        return self.ops(kind, [dtype or self.dtype], *others, **attributes)[0]

    def ops(
        self, kind: str, dtypes: Sequence[Any], *others: Any, **attributes: Any
    ) -> list["Value"]:
        """The same for an operator that has an output of each of those types."""
        inputs = [self.name, *("" if each is None else self.like(each).name for each in others)]
        names = [self.graph.new_name(kind) for _ in dtypes]
        self.graph.nodes.append(
            helper.make_node(kind, inputs, names, f"node_{names[0]}", **attributes)
        )
        return [Value(self.graph, *each) for each in zip(names, dtypes, strict=True)]

    def named(self, name: str) -> "Value":
        if name != self.name:
            self.graph.nodes.append(helper.make_node("Identity", [self.name], [name], f"as_{name}"))
        return Value(self.graph, name, self.dtype)

    def astype(self, dtype: Any) -> "Value":
        if np.dtype(dtype) == np.dtype(self.dtype):
            return self
        return self.op("Cast", dtype=dtype, to=_element_type(dtype))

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

    def sorted(self, most: Any = None) -> list["Value"]:
        """The greatest along the last axis, or all in that order, and their places."""
        most = self.shape[-1:] if most is None else self.whole(most)
        return self.ops("TopK", [self.dtype, np.int64], most)

    def along(self, places: "Value", axis: int = 1) -> "Value":
        """`np.take_along_axis`."""
        return self.op("GatherElements", places, axis=axis)

    def greatest(self) -> "Value":
        """Along the last axis. ReduceMax is written in another way from opset 18."""
        place = self.op("ArgMax", dtype=np.int64, axis=-1)
        return self.along(place, -1).without_axis(-1)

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

    def with_axis(self, *axes: int) -> "Value":
        return self.op("Unsqueeze", self.whole(axes))

    def without_axis(self, axis: int) -> "Value":
        return self.op("Squeeze", self.whole([axis]))

    @property
    def shape(self) -> "Value":
        return self.op("Shape", dtype=np.int64)

    def described(self, shape: Shape | None = None) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(self.name, _element_type(self.dtype), shape)


def concatenated(parts: Sequence[Value], axis: int) -> Value:
    return parts[0].op("Concat", *parts[1:], axis=axis)


def joined(*parts: Value) -> Value:
    """Numbers and vectors, as one vector."""
    return concatenated([each.reshape(-1) for each in parts], 0)
