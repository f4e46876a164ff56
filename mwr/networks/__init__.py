"""The PyTorch encoders and heads, their way to ONNX and back, and the authors' checkpoints."""
