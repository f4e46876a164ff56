"""A simulated GPU, for the tests and for the rehearsal of `make gpu`.

`driver/` is a strict `libcuda.so.1`, under the real cuda-bindings and the real PyCUDA. TensorRT and
ONNX Runtime's CUDA provider need real silicon, so they have stand-ins, which queue their work on
that driver and do its arithmetic with ONNX Runtime on the CPU.
"""
