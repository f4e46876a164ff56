"""Writing ONNX graphs, and reading the weights of one."""
