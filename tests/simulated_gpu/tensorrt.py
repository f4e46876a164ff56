"""A stand-in for the `tensorrt` and `tensorrt_rtx` modules. An engine is a note of its settings."""

import ctypes
import json
from collections import Counter
from enum import IntEnum
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

from tests.simulated_gpu.kernel import Kernel, arithmetic, arithmetic_of

SCRATCH_FOR_EACH_ROW = 4096


def _names(*names):
    return SimpleNamespace(**{name: name for name in names})


def tensorrt(card, name, version):
    """A test steers the module, and reads it, through these attributes:

    `built` has each build's config, `scratch` each context's memory, and `calls` counts calls.
    `failing` has, for a call, a test of the batch size that makes it fail. `spoil` is given the
    outputs of the engines that are built while it is set.
    """
    rtx, module, spoilers = name == "tensorrt_rtx", ModuleType(name), [None]

    def unless_failing(call, result, failure=None, batch=1):
        module.calls[call] += 1
        if call in module.failing and module.failing[call](batch):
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
            self.set_flag, self.clear_flag = self.flags.add, self.flags.discard

        def add_optimization_profile(self, profile):
            self.shapes = profile
            return unless_failing("add_optimization_profile", 0, -1)

        def set_compute_capability(self, aim, index):
            self.aim = aim
            return True

        def create_timing_cache(self, data):
            assert not rtx
            return Timings(data)

        def set_timing_cache(self, timings, ignore_mismatch):
            self.timings, self.builds_known = timings, len(timings)
            return unless_failing("set_timing_cache", True, False)

        def get_timing_cache(self):
            return self.timings

    class Timings(bytes):
        def serialize(self):
            return self + b"+"

    class Profile(dict):
        def set_shape(self, name, least, usual, most):
            assert least == usual == most
            self[name] = usual

    class Parser:
        num_errors = 0

        def __init__(self, network, logger):
            self.network = network

        def parse(self, model):
            key, graph = arithmetic(model)
            inputs = [
                SimpleNamespace(name=t.name, shape=[n if type(n) is int else -1 for n in t.shape])
                for t in graph.inputs
            ]
            vars(self.network).update(
                key=key, inputs=inputs, num_inputs=len(inputs), get_input=inputs.__getitem__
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
            assert set(config.shapes) == {each.name for each in network.inputs if -1 in each.shape}
            module.built.append(config)
            spoilers.append(module.spoil)
            notes = {"graph": network.key, "shapes": config.shapes, "flags": [*config.flags]}
            notes["spoiler"] = len(spoilers) - 1 if module.spoil else 0
            return unless_failing("build_serialized_network", json.dumps(notes).encode())

    class Kernels:
        def deserialize(self, data):
            module.calls["kernels read"] += 1
            return data == b"kernels"

        def serialize(self):
            return b"kernels"

    class RuntimeConfig:
        strategy = "STATIC"

        def create_runtime_cache(self):
            return unless_failing("create_runtime_cache", Kernels())

        def set_runtime_cache(self, kernels):
            return unless_failing("set_runtime_cache", True, False)

        def set_execution_context_allocation_strategy(self, strategy):
            self.strategy = strategy

    class Engine:
        def __init__(self, data):
            notes = json.loads(data)
            self.graph, self.flags = arithmetic_of(notes["graph"]), notes["flags"]
            self.shapes = {name: tuple(shape) for name, shape in notes["shapes"].items()}
            self.spoil = spoilers[notes["spoiler"]]
            first = self.graph.outputs[0]
            batched = first.shape[0] == "batch"
            self.batch = self.graph.shape(first.name, self.shapes)[0] if batched else 1
            self.device_memory_size_v2 = SCRATCH_FOR_EACH_ROW * self.batch

        def create_runtime_config(self):
            return unless_failing("create_runtime_config", RuntimeConfig())

        def create_execution_context(self, how="STATIC"):
            if unless_failing("create_execution_context", True, batch=self.batch):
                return Context(self, how.strategy if rtx else how)

    class Context:
        def __init__(self, engine, strategy):
            self.engine, self.places, self.shapes, self.captured = engine, {}, {}, False
            self.scratch = None if strategy == "USER_MANAGED" else (0, 0)
            self.kernel = Kernel(card, engine.graph, engine.spoil)

        def _change(self, call):
            if self.captured:
                card.note("a context changed after it was captured")
            return unless_failing(call, True, False)

        def set_device_memory(self, address, size):
            assert self.scratch is None and size >= self.engine.device_memory_size_v2
            self.scratch = address, size
            module.scratch.append(self.scratch)

        def set_input_shape(self, name, shape):
            assert self.engine.shapes[name] == tuple(shape)
            self.shapes[name] = shape
            return self._change("set_input_shape")

        def get_tensor_shape(self, name):
            return self.engine.graph.shape(name, self.shapes)

        def set_tensor_address(self, name, address):
            self.places[name] = address, self.get_tensor_shape(name)
            return self._change("set_tensor_address")

        def execute_async_v3(self, stream):
            capturing = ctypes.c_int()
            card.library.cuStreamIsCapturing(ctypes.c_void_p(stream), ctypes.byref(capturing))
            if capturing:
                self.captured = True
                if rtx and "REQUIRE_USER_ALLOCATION" not in self.engine.flags:
                    card.library.cuMemAlloc_v2(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(1))
            return unless_failing("execute_async_v3", True, False) and self.kernel.launch(
                self.places, self.scratch, stream
            )

    class Runtime:
        def __init__(self, logger):
            unless_failing("Runtime", True) or int(None)

        def deserialize_cuda_engine(self, data):
            if not arithmetic_of(json.loads(data)["graph"]):
                return None  # It is from another process.
            engine = Engine(data)
            return unless_failing("deserialize_cuda_engine", engine, batch=engine.batch)

    typing = {"STRONGLY_TYPED": 1} if version.startswith("10.") else {}
    vars(module).update(
        __spec__=ModuleSpec(name, None),
        __version__=version,
        built=[],
        scratch=[],
        calls=Counter(),
        failing={},
        spoil=None,
        ILogger=ILogger,
        Builder=Builder,
        OnnxParser=Parser,
        Runtime=Runtime,
        NetworkDefinitionCreationFlag=SimpleNamespace(**typing),
        BuilderFlag=_names("TF32", *["REQUIRE_USER_ALLOCATION"] * rtx),
        ComputeCapability=_names("SM75"),
        ExecutionContextAllocationStrategy=_names("STATIC", "USER_MANAGED"),
        DynamicShapesKernelSpecializationStrategy=_names("EAGER"),
    )
    return module
