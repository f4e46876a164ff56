"""The GPU pipeline: memory, streams and CUDA graphs. TensorRT or ONNX Runtime fills it."""
