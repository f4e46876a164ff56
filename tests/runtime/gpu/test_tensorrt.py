import sys

import pytest

from mwr import BackendError, Predictor
from tests.runtime.gpu import libraries
from tests.support import assert_same, mwr

GRAPHS = 5


@pytest.fixture
def opens(card, bundle, model, pictures, tmp_path):
    """Opens a predictor, checks a result, and returns the number of engines that it built."""

    def opens(backend="tensorrt", cache=tmp_path / "engines"):
        before = card.calls["build_serialized_network"]
        with Predictor(bundle, backend=backend, precision="fp32", cache_dir=cache) as gpu:
            assert_same([gpu.predict(pictures[9])], [model.predict(pictures[9])])
        return card.calls["build_serialized_network"] - before

    return opens


def test_the_cache_is_keyed_on_the_package_its_version_and_the_gpu(card, opens, monkeypatch):
    assert [opens(), opens(), opens("tensorrt-rtx")] == [GRAPHS, 0, GRAPHS]
    card.capability = (8, 6)
    assert opens() == GRAPHS
    monkeypatch.setitem(sys.modules, "tensorrt", libraries.tensorrt(card, "tensorrt", "10.3.0"))
    assert opens() == GRAPHS


def test_kernels_are_kept_too(card, opens):
    assert [opens("tensorrt-rtx"), opens("tensorrt-rtx")] == [GRAPHS, 0]
    assert card.calls["kernels read"] == GRAPHS


def test_a_damaged_engine_is_rebuilt(opens, tmp_path):
    opens()
    engine = next((tmp_path / "engines").glob("*.engine"))
    engine.write_bytes(engine.read_bytes()[:-9])
    assert [opens(), opens()] == [1, 0]


def test_an_engine_that_gives_zeros_is_never_used_and_is_rebuilt(card, opens):
    card.failing["right results"] = 2
    with pytest.raises(BackendError, match="does not reproduce the bundle's probe"):
        opens()
    card.failing.clear()
    assert [opens(), opens()] == [GRAPHS, 0]


def test_a_cache_that_cannot_be_written_only_costs_time(opens, pictures, caplog):
    assert opens(cache=pictures[0] / "inside a file") == GRAPHS
    assert "--cache-dir" in caplog.text


def test_tf32_is_off_and_turing_is_asked_for(card, opens):
    card.capability = (7, 5)
    opens("tensorrt-rtx")
    built = sys.modules["tensorrt_rtx"].built
    assert [(config.flags, config.aim) for config in built] == [(set(), "SM75")] * GRAPHS


@pytest.mark.parametrize(
    "call",
    """Builder Runtime create_network parse create_builder_config create_optimization_profile
    add_optimization_profile build_serialized_network deserialize_cuda_engine create_runtime_config
    create_execution_context set_input_shape set_tensor_address execute_async_v3""".split(),  # noqa: SIM905
)
def test_a_failed_call_gives_tensorrts_reason(card, opens, call):
    card.failing[call] = 0
    with pytest.raises(BackendError, match=f"could not .*trouble in {call}"):
        opens("tensorrt-rtx")
    card.assert_free()


def test_auto_passes_on_and_says_why(card, bundle, caplog):
    card.failing["deserialize_cuda_engine"] = 0
    with Predictor(bundle) as gpu:
        assert (gpu.setup.backend, gpu.setup.device) == ("onnxruntime", "cuda:0")
    assert "Passing over tensorrt-rtx" in caplog.text


def test_build_leaves_nothing_for_first_use(card, six, aged):
    assert "Each reproduced the probe" in mwr("build", six, "--max-batch", 4).stdout
    built = card.calls["build_serialized_network"]
    mwr("predict", six, *aged[:5], "--max-batch", 4)
    assert card.calls["build_serialized_network"] == built == 12 * 2 * 2
