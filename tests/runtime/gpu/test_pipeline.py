import gc
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mwr import BackendError, ImageError, Predictor
from mwr.runtime.gpu.sizes import engine_sizes, splits
from tests.support import assert_same, mwr

FORMS = [
    {"backend": "tensorrt"},
    {"backend": "tensorrt", "cuda_layer": "pycuda"},
    {"backend": "tensorrt-rtx"},
    {"backend": "onnxruntime"},
]
EXACT = {"device": "cuda", "precision": "fp32", "max_batch": 16}


@pytest.mark.parametrize("form", FORMS, ids=str)
def test_any_batch_gives_the_cpus_results_and_close_frees_all(card, bundle, model, pictures, form):
    expected = model.predict_batch(pictures)
    with Predictor(bundle, **EXACT, **form) as gpu:
        found = [gpu.predict_batch(pictures[-count:]) for count in (1, 2, 3, 5, 7, 16, 17, 40)]
    for each in found:
        assert_same(each, expected[-len(each) :])
    card.assert_free()


@pytest.mark.parametrize("form", FORMS[2:], ids=str)
def test_separate_encoders(card, six, aged, form):
    with Predictor(six, "cpu") as cpu, Predictor(six, **EXACT, **form) as gpu:
        assert_same(gpu.predict_batch(aged[::2]), cpu.predict_batch(aged[::2]))


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_other_precisions(card, bundle, model, pictures, precision):
    with Predictor(bundle, "cuda", precision=precision) as gpu:
        pairs = zip(gpu.predict_batch(pictures), model.predict_batch(pictures), strict=True)
        assert np.mean([abs(one.rank - other.rank) for one, other in pairs]) <= 0.1


def test_a_warm_call_is_one_upload_and_one_graph(card, bundle, pictures):
    with Predictor(bundle, **EXACT) as gpu:
        gpu.warm_up()
        card.calls.clear()
        card.uploaded = 0
        gpu.predict_batch(pictures[:4])
        assert card.uploaded == 4 * 32 * 32 * 3
        assert [card.calls[n] for n in ("cuGraphLaunch", "execute_async_v3", "cuMemAlloc")] == [
            1,
            0,
            0,
        ]


@given(st.integers(1, 300), st.data())
def test_no_batch_costs_more_than_the_next_size_up(most, data):
    sizes, count = engine_sizes(most), data.draw(st.integers(1, most))
    run = splits(sizes)[count]
    assert sum(run[:-1]) < count <= sum(run) <= min(size for size in sizes if size >= count)


@pytest.mark.parametrize("form", FORMS[:2], ids=str)
def test_threads_other_than_the_makers(card, bundle, model, pictures, form):
    with Predictor(bundle, **EXACT, **form) as gpu, ThreadPoolExecutor(8) as pool:
        found = list(pool.map(gpu.predict_batch, [pictures[n : n + 5] for n in range(32)]))
    for start, each in enumerate(found):
        assert_same(each, model.predict_batch(pictures[start : start + 5]))


@pytest.mark.parametrize("layer", ["pycuda", "cuda-bindings"])
def test_the_apps_own_context_stays_current(card, bundle, pictures, layer):
    own = sys.modules["pycuda.driver"].Context()
    own.push()
    with Predictor(bundle, **EXACT, cuda_layer=layer) as gpu:
        gpu.predict(pictures[0])
        assert card.contexts == [own]
    assert card.contexts == [own]


def test_frames_on_the_gpu_are_waited_for_and_not_uploaded(card, bundle, model, pictures):
    pixels = np.stack([model.manifest.preprocessing(Image.open(path)) for path in pictures[::4]])
    card.contexts.append("the app's")
    address, stream = card.allocate(pixels.nbytes), card.new_stream()
    about = {"shape": pixels.shape, "typestr": "|u1", "data": (address, False), "version": 3}
    frames = SimpleNamespace(__cuda_array_interface__=about | {"stream": stream})
    with Predictor(bundle, **EXACT) as gpu:
        gpu.warm_up()
        card.upload(address, pixels.ctypes.data, pixels.nbytes, stream)
        card.uploaded = 0
        assert_same(gpu.predict_batch(frames), model.predict_batch(pictures[::4]))
        assert card.uploaded == 0
        with pytest.raises(ImageError, match="must be uint8"):
            gpu.predict_batch(SimpleNamespace(__cuda_array_interface__=about | {"typestr": "<f4"}))
    with pytest.raises(ImageError, match="on the CPU"):
        model.predict_batch(frames)


@pytest.mark.parametrize("successes", [0, 2])
@pytest.mark.parametrize(
    "call",
    [
        "cuStreamCreate",
        "cuMemAlloc",
        "cuMemHostAlloc",
        "cuMemcpyHtoDAsync",
        "cuMemcpyDtoHAsync",
        "cuMemcpyDtoDAsync",
        "cuStreamSynchronize",
        "cuGraphLaunch",
    ],
)
def test_a_failed_cuda_call_is_named_and_leaks_nothing(card, bundle, pictures, call, successes):
    card.failing[call] = successes
    with (
        pytest.raises(BackendError, match=call),
        Predictor(bundle, **EXACT, backend="tensorrt") as gpu,
    ):
        for path in pictures[:4]:
            gpu.predict(path)
    card.assert_free()


def test_a_failed_pycuda_call(card, bundle):
    card.failing["mem_alloc"] = 5
    with pytest.raises(BackendError, match="out of memory"):
        Predictor(bundle, **EXACT, **FORMS[1])
    card.assert_free()


def test_without_cuda_graphs_it_runs_and_says_so(card, bundle, model, pictures, caplog):
    card.failing["cuGraphInstantiate"] = 0
    with Predictor(bundle, **EXACT) as gpu:
        assert_same(gpu.predict_batch(pictures[:3]), model.predict_batch(pictures[:3]))
    assert "without a CUDA graph" in caplog.text


def test_a_predictor_that_is_dropped_frees_the_device(card, bundle):
    Predictor(bundle, **EXACT)
    gc.collect()
    card.assert_free()


def test_dropping_to_the_cpu_is_an_error(card, bundle):
    card.failing["cuDNN"] = 0
    with pytest.raises(BackendError, match="dropped to the CPU"):
        Predictor(bundle, "cuda", backend="onnxruntime")


def test_a_gpu_that_is_not_there(card, bundle):
    with pytest.raises(BackendError, match="cuda:3 was asked for"):
        Predictor(bundle, "cuda:3")
    card.failing["cuInit"] = 0
    with pytest.raises(BackendError, match="no usable GPU"):
        Predictor(bundle, "cuda")
    assert Predictor(bundle).setup.device == "cpu"


def test_the_benchmarks_gpu_path(card, bundle, glasses):
    options = ("--batch", "1,5", "--seconds", 0.01, "--no-start-up", "--format", "json")
    rows = json.loads(mwr("bench", bundle, glasses / "test", *options).stdout)["results"]
    assert [row["precision"] for row in rows] == ["fp16", "fp32", "int8"] * 2
    for row in rows:
        assert (row["backend"], row["hardware"], row["passes"]) == ("tensorrt", "Stand-in", 1)
        assert row["device_mb"] > 0 and row["stages_ms"]["upload"] > 0
