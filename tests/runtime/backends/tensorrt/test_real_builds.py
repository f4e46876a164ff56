"""TensorRT for RTX builds real engines, with or without a GPU."""

import pytest

from mwr.runtime.backends.cuda.faces.graphs import GRAPHS
from mwr.runtime.backends.cuda.faces.plan import LOOK
from mwr.runtime.backends.cuda.gather_graph import gather_graph
from mwr.runtime.backends.cuda.plan import GATHER, Graph
from mwr.runtime.backends.tensorrt.builder import build_engine, build_settings
from mwr.runtime.backends.tensorrt.library import Library
from mwr.runtime.building import build
from tests.support import AGES, mwr, refusal

trt = pytest.importorskip("tensorrt_rtx")


def test_a_bare_build_makes_every_graph(bundle, tmp_path):
    # An encoder and four heads at four sizes, in FP32 and FP16, and the gather.
    assert "Built 41 engines with tensorrt" in mwr("build", bundle).stdout
    assert len(list((tmp_path / "cache" / "mwr-deploy").glob("*.engine"))) == 41
    assert build(bundle).new == 0
    said = mwr("build", bundle, "--precision", "int8")
    assert "Built 4 engines" in said.stdout and said.stderr.count("no INT8 convolutions") == 1


def test_the_shipped_graphs_are_their_writers():
    assert GATHER.read_bytes() == gather_graph().SerializeToString()
    for name, make in GRAPHS.items():
        assert LOOK.with_stem(name).read_bytes() == make().SerializeToString()


def test_the_authors_graphs_build(six):
    assert build(six, backend="tensorrt-rtx", max_batch=1).new == 24


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_the_packed_file_builds(bundle, tmp_path, precision):
    out = tmp_path / "whole.onnx"
    mwr("pack", bundle, "--to", "onnx", "--out", out, "--precision", precision, "--device", "cuda")
    library, graph = Library("tensorrt-rtx"), Graph("", out, "", (("images", (4, 32, 32, 3)),))
    assert len(build_engine(library, build_settings(library, None), graph, bytearray())) > 10_000


def test_build_is_not_for_the_cpu(bundle):
    assert "needs no build" in refusal("build", bundle, "--device", "cpu")


def test_the_library_has_the_calls_that_only_a_gpu_can_make():
    for owner, names in {
        trt.Runtime: "deserialize_cuda_engine",
        trt.ICudaEngine: "create_runtime_config create_execution_context device_memory_size_v2",
        trt.IRuntimeConfig: "create_runtime_cache set_runtime_cache "
        "set_execution_context_allocation_strategy dynamic_shapes_kernel_specialization_strategy",
        trt.IRuntimeCache: "serialize deserialize",
        trt.IExecutionContext: "set_input_shape get_tensor_shape set_tensor_address "
        "set_device_memory execute_async_v3",
        trt.IBuilderConfig: "num_compute_capabilities set_compute_capability",
        trt.DynamicShapesKernelSpecializationStrategy: "EAGER",
        trt.ExecutionContextAllocationStrategy: "USER_MANAGED",
        trt.ComputeCapability: "SM75",
    }.items():
        assert set(names.split()) <= set(dir(owner))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_fixed_file_builds_whole(tmp_path, device):
    out, options = tmp_path / "fixed.onnx", ("--faces", "--frame", "640x480", "--device", device)
    mwr("pack", AGES, *options, "--out", out)
    library, graph = Library("tensorrt-rtx"), Graph("", out, "", (("photo", (480, 640, 3)),))
    assert len(build_engine(library, build_settings(library, None), graph, bytearray())) > 5e6
