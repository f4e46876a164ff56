"""What all of our ONNX files have in common, and their weights."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import onnx
from onnx import numpy_helper

from mwr.method.arrays import Arrays

# From opset 18, ONNX Runtime's CPU provider expands an FP16 Relu and then cannot fuse it.
OPSET = 17
IR_VERSION = 8
BATCH = "batch"


def opset_of(model: onnx.ModelProto) -> int:
    return int(max(each.version for each in model.opset_import if not each.domain))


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
