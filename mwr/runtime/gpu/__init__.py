"""The GPU backends: one pipeline of buffers and streams, run by TensorRT or by ONNX Runtime."""
