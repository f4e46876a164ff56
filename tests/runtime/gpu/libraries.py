"""Stand-ins for the libraries that need a GPU. Each runs the real graph on the stand-in card."""

import json
from enum import IntEnum
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

import numpy as np
import onnxruntime

from mwr.runtime.cpu import cpu_session

_TYPES = {"tensor(uint8)": np.uint8, "tensor(float)": np.float32, "tensor(int32)": np.int32}
_SESSION = onnxruntime.InferenceSession


def execute(card, session, places, zeros=False):
    """`places` has each tensor's address and shape."""

    def view(tensor):
        return card.view(*places[tensor.name], _TYPES[tensor.type])

    results = session.run(None, {tensor.name: view(tensor) for tensor in session.get_inputs()})
    for tensor, result in zip(session.get_outputs(), results, strict=True):
        assert view(tensor).shape == result.shape
        view(tensor)[:] = 0 if zeros else result


def tensorrt(card, name, version):
    """Building notes the graph and its settings. `module.built` lists them."""
    rtx, module = name == "tensorrt_rtx", ModuleType(name)

    def unless_failing(call, result, failure=None):
        if card.fails(call):
            module.logger.log(1, f"trouble in {call}")
            return failure
        return result

    class ILogger:
        Severity = IntEnum("Severity", "INTERNAL_ERROR ERROR WARNING", start=0)

        def __init__(self):
            module.logger = self

    class Config:
        def __init__(self):
            self.flags, self.shapes, self.aim = {"TF32"}, {}, None
            self.clear_flag = self.flags.remove

        def add_optimization_profile(self, profile):
            self.shapes = profile
            return unless_failing("add_optimization_profile", 0, -1)

        def set_compute_capability(self, aim, index):
            self.aim = aim
            return True

    class Profile(dict):
        def set_shape(self, name, *shapes):
            self[name] = shapes

    class Parser:
        num_errors = 0

        def __init__(self, network, logger):
            self.network = network

        def parse(self, graph):
            inputs = [
                SimpleNamespace(
                    name=each.name, shape=[-1 if n == "batch" else n for n in each.shape]
                )
                for each in cpu_session(graph, 1).get_inputs()
            ]
            vars(self.network).update(
                graph=graph, num_inputs=len(inputs), get_input=inputs.__getitem__
            )
            return unless_failing("parse", True, False)

    class Builder:
        def __init__(self, logger):
            unless_failing("Builder", True) or int(None)  # The binding raises TypeError.

        def create_network(self, flags):
            assert flags == (2 if version.startswith("10.") else 0)
            return unless_failing("create_network", SimpleNamespace(num_layers=0))

        def create_builder_config(self):
            return unless_failing("create_builder_config", Config())

        def create_optimization_profile(self):
            return unless_failing("create_optimization_profile", Profile())

        def build_serialized_network(self, network, config):
            module.built.append(config)
            notes = json.dumps({"shapes": config.shapes, "zeros": card.fails("right results")})
            return unless_failing(
                "build_serialized_network", notes.encode() + b"\n" + network.graph
            )

    class Kernels:
        def deserialize(self, data):
            return not card.fails("kernels read") and data == b"kernels"

        def serialize(self):
            return b"kernels"

    class Engine:
        def __init__(self, data):
            notes, _, graph = data.partition(b"\n")
            self.notes, self.session = json.loads(notes), cpu_session(graph, 1)

        def create_runtime_config(self):
            config = SimpleNamespace(create_runtime_cache=Kernels, set_runtime_cache=lambda _: True)
            return unless_failing("create_runtime_config", config)

        def create_execution_context(self, *config):
            assert len(config) == rtx
            return unless_failing("create_execution_context", Context(self))

    class Context:
        def __init__(self, engine):
            self.engine, self.places = engine, {}

        def set_input_shape(self, name, shape):
            self.batch = shape[0]
            assert self.engine.notes["shapes"] == {name: [list(shape)] * 3}
            return unless_failing("set_input_shape", True, False)

        def get_tensor_shape(self, name):
            session = self.engine.session
            (tensor,) = (t for t in session.get_inputs() + session.get_outputs() if t.name == name)
            return [n if isinstance(n, int) else self.batch for n in tensor.shape]

        def set_tensor_address(self, name, address):
            self.places[name] = address, self.get_tensor_shape(name)
            return unless_failing("set_tensor_address", True, False)

        def execute_async_v3(self, stream):
            engine = self.engine
            card.queue(
                stream, lambda: execute(card, engine.session, self.places, engine.notes["zeros"])
            )
            return unless_failing("execute_async_v3", True, False)

    class Runtime:
        def __init__(self, logger):
            unless_failing("Runtime", True) or int(None)

        def deserialize_cuda_engine(self, data):
            return unless_failing("deserialize_cuda_engine", Engine(data))

    typing = {"STRONGLY_TYPED": 1} if version.startswith("10.") else {}
    vars(module).update(
        __spec__=ModuleSpec(name, None),
        __version__=version,
        built=[],
        ILogger=ILogger,
        Builder=Builder,
        OnnxParser=Parser,
        Runtime=Runtime,
        NetworkDefinitionCreationFlag=SimpleNamespace(**typing),
        BuilderFlag=SimpleNamespace(TF32="TF32"),
        ComputeCapability=SimpleNamespace(SM75="SM75"),
        DynamicShapesKernelSpecializationStrategy=SimpleNamespace(EAGER=1),
    )
    return module


def plug_cuda_provider(card, monkeypatch):
    class Binding(dict):
        def bind_input(self, name, device, index, dtype, shape, address):
            assert device == "cuda"
            self[name] = address, shape

        bind_output = bind_input

    class Session:
        def __init__(self, path, settings):
            self.real, self.stream = cpu_session(path, 1), int(settings["user_compute_stream"])
            self.io_binding = Binding

        def get_providers(self):
            return ["CPUExecutionProvider", *["CUDAExecutionProvider"] * (not card.fails("cuDNN"))]

        def run_with_iobinding(self, binding, options):
            card.queue(self.stream, lambda: execute(card, self.real, binding))

    def session(path, options, providers, **others):
        if providers == ["CPUExecutionProvider"]:
            return _SESSION(path, options, providers=providers)
        return Session(path, providers[0][1])

    monkeypatch.setattr(onnxruntime, "InferenceSession", session)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
