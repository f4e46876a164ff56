"""`mwr pack`: the runtime's whole way, again in standard ONNX operators."""
