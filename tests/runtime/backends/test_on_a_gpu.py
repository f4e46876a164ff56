"""Each real GPU backend, held to the CPU's results. `--simulate-gpu` rehearses these tests."""

import json
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from mwr import Predictor
from mwr.bench import check
from tests.support import AGES, assert_same, mwr, portrait, prepared, skip_without_gpu

pytestmark = pytest.mark.gpu


@pytest.fixture(
    params=[
        ("tensorrt", "cuda-bindings"),
        ("tensorrt", "pycuda"),
        ("tensorrt-rtx", "cuda-bindings"),
        ("tensorrt-rtx", "pycuda"),
        ("onnxruntime", "cuda-bindings"),
    ],
    ids="-".join,
)
def form(request, made):
    backend, layer = request.param
    if request.config.getoption("--simulate-gpu"):
        request.getfixturevalue("pycuda" if layer == "pycuda" else "card")
    skip_without_gpu(backend, layer)
    options = {"device": "cuda", "backend": backend, "cuda_layer": layer, "max_batch": 16}
    # Real builds take long, so these tests share their engines.
    real = not request.config.getoption("--simulate-gpu")
    return options | ({"cache_dir": made("engines", Path.mkdir)} if real else {})


@pytest.fixture
def real_kernels(request):
    if request.config.getoption("--simulate-gpu"):
        pytest.skip("needs a real GPU")


def test_fp32_from_eight_threads(form, bundle, model, pictures):
    batches = [pictures[-count:] for count in (1, 2, 3, 5, 16, 17, 40)] * 4
    with Predictor(bundle, precision="fp32", **form) as gpu, ThreadPoolExecutor(8) as pool:
        for batch, found in zip(batches, pool.map(gpu.predict_batch, batches), strict=True):
            assert_same(found, model.predict_batch(batch))


def test_separate_encoders(form, six, aged):
    with Predictor(six, "cpu") as cpu, Predictor(six, precision="fp32", **form) as gpu:
        assert_same(gpu.predict_batch(aged), cpu.predict_batch(aged), tolerance=0.01)


@pytest.mark.parametrize(("precision", "shift"), [("fp16", 0.03), ("int8", 0.1)])
def test_other_precisions(form, bundle, model, pictures, precision, shift):
    if (form["backend"], precision) == ("onnxruntime", "int8"):
        pytest.skip("ONNX Runtime has no INT8 on CUDA")
    with Predictor(bundle, precision=precision, **form) as gpu:
        pairs = zip(gpu.predict_batch(pictures), model.predict_batch(pictures), strict=True)
        assert np.mean([abs(one.rank - other.rank) for one, other in pairs]) <= shift


def test_frames_from_pytorch_on_a_side_stream(form, real_kernels, bundle, model, pictures):
    torch = pytest.importorskip("torch")
    pixels, expected = (
        torch.from_numpy(prepared(model, pictures)).cuda(),
        model.predict_batch(pictures),
    )
    frames = torch.zeros_like(pixels)
    torch.cuda.synchronize()
    with Predictor(bundle, precision="fp32", **form) as gpu, torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        assert_same(gpu.predict_batch(frames.copy_(pixels)), expected)
        assert_same(gpu.predict_batch(frames[0].copy_(each) for each in pixels), expected)


def test_frames_from_cupy_on_a_side_stream(form, real_kernels, bundle, model, pictures):
    cupy = pytest.importorskip("cupy")
    pixels, expected = cupy.asarray(prepared(model, pictures)), model.predict_batch(pictures)
    frames, ballast = cupy.zeros_like(pixels), cupy.zeros(1 << 26, cupy.float32)
    cupy.cuda.Device().synchronize()
    with Predictor(bundle, precision="fp32", **form) as gpu, cupy.cuda.Stream(non_blocking=True):
        for _ in range(200):
            ballast += 1
        frames[:] = pixels
        assert_same(gpu.predict_batch(frames), expected)


def test_faces_are_found_on_the_card(form, real_kernels, caplog):
    torch, photo = pytest.importorskip("torch"), np.asarray(portrait(512))
    with Predictor(AGES, "cpu") as cpu, Predictor(AGES, **form) as gpu:
        expected = cpu.predict(photo)
        for given in (photo, torch.tensor(photo).permute(2, 0, 1).cuda()):
            found = gpu.predict(given)
            assert found.box == pytest.approx(expected.box, abs=2)
            assert found.value == pytest.approx(expected.value, abs=1)
    assert not caplog.messages


def test_pinned_memory_and_columns(form, bundle, model, pictures):
    with Predictor(bundle, precision="fp32", **form) as gpu:
        buffer = gpu.input_buffer(len(pictures))
        buffer[:] = prepared(model, pictures)
        found = gpu.predict_batch(buffer, prepared=True, columns=True)
    assert_same(found.rows(), model.predict_batch(pictures))


def test_every_size_loads_in_cuda_graphs_and_agrees(form, six, aged, caplog):
    result = check(six, aged, seconds=0.1, **form | {"max_batch": 64})
    assert result["agrees"] and not result["skipped"] and not caplog.messages


def test_the_baselines(form, real_kernels, bundle, glasses):
    if not find_spec("torch"):
        pytest.skip("needs PyTorch")
    chosen = ("--backend", form["backend"], "--device", "cuda", "--cuda-layer", form["cuda_layer"])
    chosen += ("--cache-dir", form["cache_dir"], "--precision", "fp16", "--no-start-up")
    options = ("--baselines", "--batch", "1,5", "--seconds", 0.1, "--format", "json")
    result = json.loads(mwr("bench", bundle, glasses / "test", *chosen, *options).stdout)
    assert result["agreement"] and all(row["mean_shift"] <= 0.1 for row in result["agreement"])
