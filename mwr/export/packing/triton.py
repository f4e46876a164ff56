"""A model repository for NVIDIA's Triton Inference Server."""

from pathlib import Path

import onnx

from mwr.graphs.models import BATCH

MODEL_NAME = "mwr"

_TYPES = {"FLOAT": "FP32"}
_BATCHING = "dynamic_batching { max_queue_delay_microseconds: 500 }"
_NO_TF32 = """\
# The search for the nearest references needs true FP32.
optimization { execution_accelerators { gpu_execution_accelerator {
  name: "cuda" parameters { key: "use_tf32" value: "0" }
} } }
"""


def write_repository(folder: Path, model: onnx.ModelProto, max_batch: int) -> None:
    """A photo has a size and a number of faces of its own, so only crops are batched."""
    version, graph = folder / MODEL_NAME / "1", model.graph
    version.mkdir(parents=True)
    (version / "model.onnx").write_bytes(model.SerializeToString())
    batched = graph.input[0].type.tensor_type.shape.dim[0].dim_param == BATCH
    lines = [
        f'name: "{MODEL_NAME}"',
        'platform: "onnxruntime_onnx"',
        f"max_batch_size: {max_batch * batched}",
        *(f"input {{ {_described(each, batched)} }}" for each in graph.input),
        *(f"output {{ {_described(each, batched)} }}" for each in graph.output),
        *[_BATCHING] * batched,
        _NO_TF32,
    ]
    (version.parent / "config.pbtxt").write_text("\n".join(lines))


def _described(tensor: onnx.ValueInfoProto, batched: bool) -> str:
    kind = onnx.TensorProto.DataType.Name(tensor.type.tensor_type.elem_type)
    dims = [each.dim_value or -1 for each in tensor.type.tensor_type.shape.dim][batched:]
    shape = f"dims: {dims}" if dims else "dims: [1] reshape { shape: [] }"
    return f'name: "{tensor.name}" data_type: TYPE_{_TYPES.get(kind, kind)} {shape}'
