"""A short way to write ONNX graphs by hand."""

import copy
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from mwr.method.arrays import Arrays
from mwr.version import __version__

# From opset 18, ONNX Runtime's CPU provider expands an FP16 Relu and then cannot fuse it.
OPSET = 17
IR_VERSION = 8
BATCH = "batch"


def tensor(name: str, dtype: Any, shape: Sequence[int | str]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(dtype), shape)


def element_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def weights_of(model: onnx.ModelProto) -> Arrays:
    return {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}


def drop_unused_weights(graph: onnx.GraphProto) -> None:
    used = {name for node in graph.node for name in node.input}
    for at in reversed(range(len(graph.initializer))):
        if graph.initializer[at].name not in used:
            del graph.initializer[at]


@contextmanager
def quietly() -> Iterator[None]:
    """The converters report much that no user can act on. The export's own check is the judge."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)


class GraphBuilder:
    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.opset = OPSET
        # Those that went into subgraphs. Names are numbered, and must differ from theirs too.
        self._inner_nodes = 0

    def include(self, model: onnx.ModelProto, prefix: str, inputs: Mapping[str, str]) -> None:
        """Add a model's nodes, with `prefix` on every name. `inputs` says what feeds each input."""
        if not all(node.name for node in model.graph.node):
            model = copy.deepcopy(model)
            for number, node in enumerate(model.graph.node):
                node.name = node.name or f"unnamed_{number}"
        model = onnx.compose.add_prefix(model, prefix)
        # Our own operators mean the same in any later opset.
        self.opset = max(self.opset, *(o.version for o in model.opset_import if not o.domain))
        for node in model.graph.node:
            node.input[:] = [inputs.get(name.removeprefix(prefix), name) for name in node.input]
            del node.metadata_props[:]  # An exporter's notes hold the paths of its machine.
            node.doc_string = ""
        self.nodes += model.graph.node
        self.weights += model.graph.initializer

    def constant(self, value: Any, dtype: Any, name: str | None = None) -> str:
        name = name or f"{self._prefix}constant_{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def op(self, kind: str, *inputs: str, name: str | None = None, **attributes: Any) -> str:
        name = name or f"{self._prefix}{kind.lower()}_{self._inner_nodes + len(self.nodes)}"
        self.nodes.append(
            helper.make_node(kind, inputs, [name], f"{self._prefix}node_{name}", **attributes)
        )
        return name

    def cast(self, value: str, dtype: Any, name: str | None = None) -> str:
        return self.op("Cast", value, name=name, to=element_type(dtype))

    def reshape(self, value: str, *shape: int, name: str | None = None) -> str:
        return self.op("Reshape", value, self.constant(shape, np.int64), name=name)

    def columns(self, value: str, start: int, end: int) -> str:
        return self.op(
            "Slice", value, *(self.constant([each], np.int64) for each in (start, end, 1))
        )

    @contextmanager
    def subgraph(self) -> Iterator[onnx.GraphProto]:
        """The body of an If or a Loop. It gets the nodes that are added within the block."""
        body, nodes = onnx.GraphProto(name="body"), len(self.nodes)
        yield body
        body.node.extend(self.nodes[nodes:])
        self._inner_nodes += len(body.node)
        del self.nodes[nodes:]

    def model(
        self,
        name: str,
        inputs: Sequence[onnx.ValueInfoProto],
        outputs: Sequence[onnx.ValueInfoProto],
    ) -> onnx.ModelProto:
        return helper.make_model(
            helper.make_graph(self.nodes, name, inputs, outputs, self.weights),
            opset_imports=[helper.make_opsetid("", self.opset)],
            ir_version=IR_VERSION,
            producer_name="mwr-deploy",
            producer_version=__version__,
        )
