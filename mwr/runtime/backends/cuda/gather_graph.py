"""The graph that picks rows of a batch on the GPU. It is the same for every bundle.

The runtime ships it as a file, since it has no `onnx` package to write one with.
`python -m mwr.runtime.backends.cuda.gather_graph` writes that file again.
"""

import numpy as np
import onnx

from mwr.graphs.models import BATCH
from mwr.graphs.values import Graph
from mwr.runtime.backends.cuda.plan import GATHER


def gather_graph() -> onnx.ModelProto:
    graph = Graph()
    frames = graph.input("frames", np.uint8, ["held", "height", "width", 3])
    rows = graph.input("rows", np.int32, [BATCH])
    # TensorRT cannot gather uint8. FP16 holds each byte exactly, and the casts fuse away.
    picked = frames.astype(np.float16).op("Gather", rows).astype(np.uint8)
    return graph.model("gather", gathered=(picked, [BATCH, "height", "width", 3]))


if __name__ == "__main__":
    onnx.save(gather_graph(), GATHER)
