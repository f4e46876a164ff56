"""TensorRT for RTX builds real engines, with or without a GPU."""

import pytest

from mwr.runtime.building import build
from mwr.runtime.gpu.engines import Engines
from tests.support import mwr, refusal

trt = pytest.importorskip("tensorrt_rtx")


def test_a_bare_build_makes_every_graph(bundle, tmp_path):
    said = mwr("build", bundle)
    assert "Built 44 engines with tensorrt" in said.stdout
    assert said.stderr.count("no INT8 convolutions") == trt.__version__.startswith("1.6")
    assert len(list((tmp_path / "cache" / "mwr-deploy").glob("*.engine"))) == 44
    assert build(bundle).new == 0


def test_the_authors_graphs_build(six):
    assert build(six, backend="tensorrt-rtx", max_batch=1).new == 24


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_the_packed_file_builds(bundle, tmp_path, precision):
    out = tmp_path / "whole.onnx"
    mwr("pack", bundle, "--to", "onnx", "--out", out, "--precision", precision, "--device", "cuda")
    assert len(Engines("tensorrt-rtx", None, None).build(out, 4)) > 10_000


def test_build_is_not_for_the_cpu(bundle):
    assert "needs no build" in refusal("build", bundle, "--device", "cpu")


def test_the_library_has_the_calls_that_only_a_gpu_can_make():
    for owner, names in {
        trt.Runtime: "deserialize_cuda_engine",
        trt.ICudaEngine: "create_runtime_config create_execution_context",
        trt.IRuntimeConfig: "create_runtime_cache set_runtime_cache "
        "dynamic_shapes_kernel_specialization_strategy",
        trt.IRuntimeCache: "serialize deserialize",
        trt.IExecutionContext: "set_input_shape get_tensor_shape set_tensor_address "
        "execute_async_v3",
        trt.IBuilderConfig: "num_compute_capabilities set_compute_capability",
        trt.DynamicShapesKernelSpecializationStrategy: "EAGER",
        trt.ComputeCapability: "SM75",
    }.items():
        assert set(names.split()) <= set(dir(owner))
