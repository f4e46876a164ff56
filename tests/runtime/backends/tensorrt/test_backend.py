import dataclasses
import json
import shutil
import sys

import pytest

from mwr import BackendError, Predictor
from mwr.runtime.backends.cuda.plan import Graph
from mwr.runtime.backends.tensorrt.builder import BuildSettings
from mwr.runtime.backends.tensorrt.cache import EngineCache
from tests.simulated_gpu.tensorrt import SCRATCH_FOR_EACH_ROW, tensorrt
from tests.support import assert_same, mwr, refusal

GRAPHS = 5


@pytest.fixture
def opens(card, bundle, model, pictures, tmp_path):
    """Opens a predictor, checks a result, and returns the number of engines that it built."""

    def opens(backend="tensorrt", cache=tmp_path / "engines"):
        built = sys.modules[backend.replace("-", "_")].built
        before, options = len(built), {"precision": "fp32", "cache_dir": cache, "max_batch": 1}
        with Predictor(bundle, backend=backend, **options) as gpu:
            assert_same([gpu.predict(pictures[9])], [model.predict(pictures[9])])
        return len(built) - before

    return opens


def test_the_cache_is_keyed_on_the_package_its_version_and_the_gpu(card, opens, monkeypatch):
    assert [opens(), opens(), opens("tensorrt-rtx")] == [GRAPHS, 0, GRAPHS]
    card.set_capability(8, 6)
    assert opens() == GRAPHS
    monkeypatch.setitem(sys.modules, "tensorrt", tensorrt(card, "tensorrt", "10.3.0"))
    assert opens() == GRAPHS


@pytest.mark.parametrize("field", [each.name for each in dataclasses.fields(BuildSettings)])
def test_the_cache_is_keyed_on_every_setting_of_the_builder(field):
    settings, graph = BuildSettings("a GPU", (), (), (), None, False), Graph("head", None, "0", ())
    changed = dataclasses.replace(settings, **{field: "other"})
    one, other = (EngineCache("c", "trt", each).engine_path(graph) for each in (settings, changed))
    assert one != other


def test_builds_share_their_timings(card, opens, bundle, tmp_path):
    opens()
    mwr("build", bundle, "--precision", "fp32", "--max-batch", 1, "--out", tmp_path / "ahead")
    assert [each.builds_known for each in card.tensorrt.built] == [*range(GRAPHS)] * 2


def test_all_engines_share_the_kernels_and_they_are_kept(card, opens):
    assert [opens("tensorrt-rtx"), opens("tensorrt-rtx")] == [GRAPHS, 0]
    assert (card.rtx.calls["create_runtime_cache"], card.rtx.calls["kernels read"]) == (2, 1)


@pytest.mark.parametrize("backend", ["tensorrt", "tensorrt-rtx"])
def test_an_encoders_contexts_share_their_scratch_memory(card, bundle, backend):
    with card.counting() as counts:
        Predictor(bundle, backend=backend).close()
    scratch = card.tensorrt.scratch + card.rtx.scratch
    assert scratch == [(scratch[0][0], 64 * SCRATCH_FOR_EACH_ROW)] * counts["contexts"]


def test_a_damaged_engine_is_rebuilt(opens, tmp_path):
    opens()
    engine = next((tmp_path / "engines").glob("*.engine"))
    engine.write_bytes(engine.read_bytes()[:-9])
    assert [opens(), opens()] == [1, 0]


def test_an_engine_that_gives_zeros_is_never_used_and_is_rebuilt(card, opens):
    card.tensorrt.spoil = lambda outputs: [each.fill(0) for each in outputs.values()]
    with pytest.raises(BackendError, match="does not reproduce the bundle's probe"):
        opens()
    card.tensorrt.spoil = None
    assert [opens(), opens()] == [GRAPHS, 0]


def test_a_cache_that_cannot_be_written_only_costs_time(opens, pictures, caplog):
    assert opens(cache=pictures[0] / "inside a file") == GRAPHS
    assert caplog.text.count("--cache-dir") == 1


def test_the_builders_settings(card, opens, caplog):
    card.set_capability(7, 5)
    opens(), opens("tensorrt-rtx")
    assert [(each.flags, each.aim) for each in card.tensorrt.built] == [(set(), None)] * GRAPHS
    rtx = [(each.flags, each.aim) for each in card.rtx.built]
    assert rtx == [({"REQUIRE_USER_ALLOCATION"}, "SM75")] * GRAPHS and not caplog.text


@pytest.mark.parametrize(
    "call",
    """Builder Runtime create_network parse create_builder_config create_optimization_profile
    add_optimization_profile build_serialized_network deserialize_cuda_engine create_runtime_config
    create_runtime_cache set_runtime_cache create_execution_context set_input_shape
    set_tensor_address execute_async_v3""".split(),  # noqa: SIM905
)
def test_a_failed_call_gives_tensorrts_reason(card, opens, call):
    card.rtx.failing[call] = lambda batch: True
    with pytest.raises(BackendError, match=f"could not .*trouble in {call}"):
        opens("tensorrt-rtx")


def test_auto_passes_on_and_says_why(card, bundle, caplog):
    card.tensorrt.failing = card.rtx.failing = {"deserialize_cuda_engine": lambda batch: True}
    with Predictor(bundle) as gpu:
        assert (gpu.setup.backend, gpu.setup.device) == ("onnxruntime", "cuda:0")
    assert "Passing over tensorrt-rtx" in caplog.text


def with_precisions(bundle, folder, *precisions):
    manifest = json.loads((shutil.copytree(bundle, folder) / "manifest.json").read_text())
    manifest["variants"] = [v for v in manifest["variants"] if v["precision"] in precisions]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


@pytest.mark.parametrize(("version", "taken"), [("1.6.1", "fp32"), ("1.7.1", "int8")])
def test_auto_takes_int8_only_where_it_is_fast(card, bundle, tmp_path, version, taken):
    card.rtx.__version__ = version
    with Predictor(
        with_precisions(bundle, tmp_path / "b", "fp32", "int8"), backend="tensorrt-rtx"
    ) as gpu:
        assert gpu.setup.precision == taken


def test_slow_int8_must_be_asked_for_and_says_so_each_time(card, bundle, tmp_path, caplog):
    only = with_precisions(bundle, tmp_path / "b", "int8")
    with pytest.raises(BackendError, match="slower than fp16"):
        Predictor(only, backend="tensorrt-rtx")
    for _ in range(2):
        Predictor(only, backend="tensorrt-rtx", precision="int8", max_batch=1).close()
    assert caplog.text.count("slower than fp16") == 2


def test_a_driver_that_is_too_old_for_cuda_13(card, layer, bundle):
    pytest.importorskip("tensorrt_rtx_libs")
    card.set_driver_version(12080)
    with pytest.raises(BackendError, match=r"driver 580 .* CUDA 12\.8.*\[tensorrt-rtx-cu12\]"):
        Predictor(bundle, backend="tensorrt-rtx", cuda_layer=layer)


def test_build_leaves_nothing_for_first_use(card, six, aged, tmp_path):
    options = ("--max-batch", 4, "--precision", "fp16")
    said = mwr("build", six, *options, "--out", tmp_path / "built").stdout
    assert "Each reproduced the probe" in said and not (tmp_path / "cache").exists()
    shipped = shutil.move(tmp_path / "built", tmp_path / "shipped")
    mwr("predict", six, *aged[:5], *options, "--cache-dir", shipped)
    # The global encoder and head at two sizes, the local ones at one, and the gather.
    assert len(card.tensorrt.built) == len(list(shipped.glob("*.engine"))) == 2 * 2 + 5 * 2 + 1
    assert "leave out" in refusal("build", six, "--out", shipped, "--cache-dir", shipped)


def test_build_does_not_call_engines_probed_that_did_not_load(card, bundle):
    card.tensorrt.failing["deserialize_cuda_engine"] = lambda batch: batch == 64
    assert "use --max-batch 16" in refusal("build", bundle, "--backend", "tensorrt")
