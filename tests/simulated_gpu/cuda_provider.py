"""A stand-in for ONNX Runtime's CUDA provider."""

import ctypes
from contextlib import suppress
from types import SimpleNamespace

import onnxruntime

from tests.simulated_gpu.kernel import Kernel, arithmetic


def plug_cuda_provider(card, monkeypatch):
    """Returns what a test reads and steers: the `sessions` that were made, and `has_cudnn`."""
    state, real_session = SimpleNamespace(sessions=[], has_cudnn=True), onnxruntime.InferenceSession

    class Binding(dict):
        def bind_input(self, name, device, index, dtype, shape, address):
            assert device == "cuda"
            self[name] = address, shape

        bind_output = bind_input

    class Session:
        io_binding = Binding

        def __init__(self, path, settings):
            self.kernel = Kernel(card, arithmetic(path.read_bytes())[1])
            self.stream = int(settings["user_compute_stream"])
            self.notes = SimpleNamespace(file=path.name, settings=settings, shapes=set(), unfreed=0)
            state.sessions.append(self.notes)

        def get_providers(self):
            return ["CPUExecutionProvider", *["CUDAExecutionProvider"] * state.has_cudnn]

        def run_with_iobinding(self, binding, options):
            self.notes.shapes.add(tuple(shape for _, shape in binding.values()))
            if not self.kernel.launch(binding, (0, 0), self.stream):
                raise RuntimeError("the launch failed")
            # As in ONNX Runtime's DeviceStreamCollection::CleanUp.
            self.notes.unfreed += 1
            with suppress(RuntimeError):
                if options.get_run_config_entry("disable_synchronize_execution_providers") == "1":
                    return
            card.library.cuStreamSynchronize(ctypes.c_void_p(self.stream))
            self.notes.unfreed = 0

    def session(path, options, providers, **others):
        if providers == ["CPUExecutionProvider"]:
            return real_session(path, options, providers=providers)
        return Session(path, providers[0][1])

    monkeypatch.setattr(onnxruntime, "InferenceSession", session)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: print("Failed to load libcufft.so"))
    return state
