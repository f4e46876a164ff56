"""The graph that picks rows of a batch on the GPU. It is the same for every bundle.

The runtime ships it as a file, since it has no `onnx` package to write one with.
`python -m mwr.export.gather_graph` writes that file again.
"""

import numpy as np
import onnx

from mwr.bundle.graph_builder import BATCH, GraphBuilder, tensor
from mwr.runtime.backends.cuda.plan import GATHER


def gather_graph() -> onnx.ModelProto:
    graph = GraphBuilder()
    frame: list[int | str] = ["height", "width", 3]
    # TensorRT cannot gather uint8. FP16 holds each byte exactly, and the casts fuse away.
    picked = graph.op("Gather", graph.cast("frames", np.float16), "rows")
    graph.cast(picked, np.uint8, name="gathered")
    inputs = [tensor("frames", np.uint8, ["held", *frame]), tensor("rows", np.int32, [BATCH])]
    model = graph.model("gather", inputs, [tensor("gathered", np.uint8, [BATCH, *frame])])
    # The file's checksum is in its engine's cache key, which a new release need not change.
    model.ClearField("producer_version")
    return model


if __name__ == "__main__":
    onnx.save(gather_graph(), GATHER)
