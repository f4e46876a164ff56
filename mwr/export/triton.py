"""A model repository for NVIDIA's Triton Inference Server."""

from pathlib import Path

from mwr.bundle.manifest import Manifest

MODEL_NAME = "mwr"

_CONFIGURATION = """\
name: "{name}"
platform: "onnxruntime_onnx"
max_batch_size: {max_batch}
input {{ name: "images" data_type: TYPE_UINT8 dims: [{size}, {size}, 3] }}
output {{ name: "rank" data_type: TYPE_{rank} dims: [1] reshape {{ shape: [] }} }}
output {{ name: "value" data_type: TYPE_FP32 dims: [1] reshape {{ shape: [] }} }}
dynamic_batching {{ max_queue_delay_microseconds: 500 }}
# The search for the nearest references needs true FP32.
optimization {{ execution_accelerators {{ gpu_execution_accelerator {{
  name: "cuda" parameters {{ key: "use_tf32" value: "0" }}
}} }} }}
"""


def write_repository(folder: Path, model: bytes, manifest: Manifest, max_batch: int) -> None:
    version = folder / MODEL_NAME / "1"
    version.mkdir(parents=True)
    (version / "model.onnx").write_bytes(model)
    size, rank = manifest.preprocessing.size, "FP32" if manifest.units else "INT32"
    text = _CONFIGURATION.format(name=MODEL_NAME, size=size, rank=rank, max_batch=max_batch)
    (version.parent / "config.pbtxt").write_text(text)
