"""Make a graph as small and as fixed as it can be."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

# A greater weight stays as it is stored, which may be in fewer bits than it is used in.
_MOST_BYTES = 4096


def drop_outputs(model: onnx.ModelProto, names: Collection[str] = ()) -> None:
    """And every node and weight that no output needs any more."""
    graph = model.graph
    _keep(graph.output, lambda each: each.name not in names)
    needed = {each.name for each in graph.output}
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed |= _read_by(node)
    _keep(graph.node, lambda node: bool(needed.intersection(node.output)))
    _keep(graph.initializer, lambda each: each.name in needed)


def fold_shapes(model: onnx.ModelProto, session_of: Callable[[bytes], Any]) -> None:
    """For a graph of fixed inputs and no branch: put each shape, and all that follows from shapes
    and small constants, in as a constant. An accelerator then sees the size of every tensor.
    """
    graph = model.graph
    known = {""} | {each.name for each in graph.initializer if each.ByteSize() <= _MOST_BYTES}
    computed = set[str]()
    for node in graph.node:
        if node.op_type == "Shape" or (
            known.issuperset(node.input) and "Quant" not in node.op_type
        ):
            known.update(node.output)
            computed.update(node.output)
    rest = [node for node in graph.node if not computed.intersection(node.output)]
    wanted = sorted(computed.intersection(name for node in rest for name in node.input))
    outputs = len(graph.output)
    graph.output.extend(map(helper.make_empty_tensor_value_info, wanted))
    session = session_of(model.SerializeToString())
    values = session.run(
        wanted, {e.name: np.zeros(e.shape, np.uint8) for e in session.get_inputs()}
    )
    del graph.output[outputs:]
    _keep(graph.node, lambda node: not computed.intersection(node.output))
    graph.initializer.extend(map(numpy_helper.from_array, values, wanted))
    drop_outputs(model)


def _read_by(node: onnx.NodeProto) -> set[str]:
    inner = (_read_by(own) for each in node.attribute for own in each.g.node)
    return set(node.input).union(*inner)


def _keep(parts: Any, wanted: Callable[[Any], bool]) -> None:
    for at in reversed(range(len(parts))):
        if not wanted(parts[at]):
            del parts[at]
