import gc
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mwr import BackendError, InputError, Predictor
from mwr.bench.speed.breakdown import break_down
from mwr.runtime.backends.cuda.plan import engine_sizes, splits
from tests.support import EXACT, assert_same, mwr, prepared

BACKENDS = ["tensorrt", "tensorrt-rtx", "onnxruntime"]
FRAME = 32 * 32 * 3


@pytest.fixture(scope="module")
def aged_on_the_cpu(six, aged):
    with Predictor(six, "cpu") as cpu:
        return cpu.predict_batch(aged)


@pytest.mark.parametrize("backend", BACKENDS)
def test_any_batch_gives_the_cpus_results(layer, bundle, model, pictures, backend):
    expected = model.predict_batch(pictures)
    with Predictor(bundle, **EXACT, backend=backend, cuda_layer=layer) as gpu:
        for count in (*range(1, 18), 40):
            assert_same(gpu.predict_batch(pictures[-count:]), expected[-count:])


@pytest.mark.parametrize(("backend", "max_batch"), [*zip(BACKENDS, (64, 1, 7), strict=True)])
def test_separate_encoders_from_several_threads(
    layer, six, aged, aged_on_the_cpu, backend, max_batch
):
    options = EXACT | {"max_batch": max_batch, "backend": backend, "cuda_layer": layer}
    spans = [slice(0, 40), slice(3, 4), slice(39, 40), slice(5, 8), slice(0, 40, 2)] * 2
    with Predictor(six, **options) as gpu, ThreadPoolExecutor(4) as pool:
        found = list(pool.map(gpu.predict_batch, [aged[span] for span in spans]))
    for span, each in zip(spans, found, strict=True):
        assert_same(each, aged_on_the_cpu[span])


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_other_precisions(card, bundle, model, pictures, precision):
    with Predictor(bundle, "cuda", precision=precision) as gpu:
        pairs = zip(gpu.predict_batch(pictures), model.predict_batch(pictures), strict=True)
        assert np.mean([abs(one.rank - other.rank) for one, other in pairs]) <= 0.1


@pytest.mark.parametrize("count", [1, 16])
def test_a_shared_encoder_is_one_upload_one_launch_and_one_wait(card, bundle, pictures, count):
    with Predictor(bundle, **EXACT) as gpu, card.counting() as counts:
        gpu.predict_batch(pictures[:count])
    # One image's upload is inside the CUDA graph, as every download is.
    assert [counts[key] for key in ("copy_calls", "launches", "waits")] == [count > 1, 1, 1]
    assert [counts[key] for key in ("uploads", "copies", "downloads")] == [1, 0, 1]
    assert counts["bytes_of_uploads"] == count * FRAME


@pytest.mark.parametrize("count", [1, 40])
def test_separate_encoders_wait_once_a_round_and_copy_no_rows(card, six, aged, count):
    with Predictor(six, "cuda") as gpu, card.counting() as counts:
        rounds = break_down(gpu, aged[-count:]).rounds
    assert counts["waits"] == len(rounds) > 1 and (count == 1 or len(rounds[1]) > 1)
    assert counts["copies"] == 0 and counts["copy_calls"] == (0 if count == 1 else 3)
    # A gather, an encoder and a head for each launch, and for one image no gather.
    assert counts["kernels"] == counts["launches"] * (2 if count == 1 else 3)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_request_builds_loads_and_captures_nothing(card, six, aged, backend):
    with Predictor(six, **EXACT, backend=backend) as gpu, card.counting() as counts:
        built = len(card.tensorrt.built + card.rtx.built)
        for count in range(1, 18):
            gpu.predict_batch(aged[:count])
    assert [counts[key] for key in ("allocations", "contexts", "captures")] == [0, 0, 0]
    assert len(card.tensorrt.built + card.rtx.built) == built


def test_the_next_batch_is_queued_while_one_runs(card, bundle, model, pictures):
    armed, seen = threading.Event(), []

    def hold_the_card(_):
        """The first batch's encoder and four heads are pending, until the second's are too."""
        deadline = time.monotonic() + 20
        while armed.is_set() and card.pending_kernels() <= 5 and time.monotonic() < deadline:
            time.sleep(0.001)
        if armed.is_set():
            seen.append(card.pending_kernels())
            armed.clear()

    card.tensorrt.spoil = hold_the_card
    with Predictor(bundle, **EXACT) as gpu:
        armed.set()
        found = gpu.predict_batch(prepared(model, pictures[:32]), prepared=True)
    assert seen == [10]
    assert_same(found, model.predict_batch(pictures[:32]))


def test_with_separate_encoders_a_batch_leads_the_next_by_a_round(card, six, aged):
    with Predictor(six, **EXACT) as gpu, ThreadPoolExecutor(1) as pool:
        images = prepared(gpu, aged[:4])

        def second_batch():
            with gpu.backend.load(images) as batch:
                batch.start()

        with gpu.backend.load(images) as first:
            first.start()
            second = pool.submit(second_batch)
            assert not wait([second], timeout=0.5).done
            first.score({1: [0]})
            assert wait([second], timeout=20).done


def test_streams_that_are_paused_hold_nothing_up(card, bundle, model, pictures):
    with Predictor(bundle, **EXACT) as gpu:
        streams = [gpu.predict_stream(iter(pictures)) for _ in range(3)]
        rows = zip(pictures, model.predict_batch(pictures), *streams, strict=True)
        for path, expected, *found in rows:
            assert_same([*found, gpu.predict(path)], [expected] * 4)


def test_local_encoders_have_no_engine_for_the_largest_batch(card, six):
    Predictor(six, "cuda").close()
    sizes = [
        config.shapes["images"][0] for config in card.tensorrt.built if "images" in config.shapes
    ]
    assert sizes == [1, 4, 16, 64] + [1, 4, 16] * 5


@given(st.integers(1, 300), st.data())
def test_no_batch_costs_more_than_the_next_size_up(most, data):
    sizes, count = engine_sizes(most), data.draw(st.integers(1, most))
    run = splits(sizes, most)[count]
    assert sum(run[:-1]) < count <= sum(run) <= min(size for size in sizes if size >= count)


def test_an_app_decodes_into_pinned_memory(card, layer, bundle, model, pictures):
    with Predictor(bundle, **EXACT | {"max_batch": 40}, cuda_layer=layer) as gpu:
        buffer = gpu.input_buffer()
        buffer[:] = prepared(model, pictures)
        with card.counting() as counts:
            found = gpu.predict_batch(buffer, prepared=True)
        # By way of a slot's own pinned memory, 40 images are three uploads.
        assert (counts["uploads"], counts["waits"]) == (1, 1)
        assert_same(found, model.predict_batch(pictures))
        assert_same(gpu.predict_batch(buffer[::-3], prepared=True), found[::-3])
        assert_same([gpu.predict(buffer[30], prepared=True)], found[30:31])
        with pytest.raises(InputError, match="1 to 4096"):
            gpu.input_buffer(10**9)
    assert np.array_equal(buffer, prepared(model, pictures))


def test_the_apps_own_context_stays_current(card, layer, app, bundle, pictures):
    held = card.held()
    with Predictor(bundle, **EXACT, cuda_layer=layer) as gpu:
        gpu.predict(pictures[0])
    assert card.held() == held and app.allocate(4)


@pytest.mark.slow
def test_pycuda_works_in_the_apps_context_and_leaves_it_open(card, pycuda, bundle, model, pictures):
    pycuda.init()
    own = pycuda.Device(0).make_context()
    try:
        with Predictor(bundle, **EXACT, cuda_layer="pycuda") as gpu:
            assert_same(gpu.predict_batch(pictures), model.predict_batch(pictures))
            assert card.library.simPrimaryHolds() == 0
        assert pycuda.Context.get_current() == own
        pycuda.mem_alloc(4).free()
    finally:
        own.detach()


def test_closing_on_another_thread_releases_the_primary_context(card, layer, bundle):
    with ThreadPoolExecutor(1) as pool:
        gpu = Predictor(bundle, **EXACT, cuda_layer=layer)
        pool.submit(gpu.close).result()
    assert card.held() == 0


def test_a_predictor_that_is_dropped_frees_the_device(card, bundle):
    Predictor(bundle, **EXACT)
    gc.collect()
    assert card.held() == 0


@pytest.mark.parametrize("successes", [0, 2])
@pytest.mark.parametrize(
    "call",
    """cuStreamCreate cuMemAlloc cuMemHostAlloc cuMemcpyHtoDAsync cuMemcpyDtoHAsync cuGraphLaunch
    """.split(),  # noqa: SIM905
)
def test_a_call_that_fails_at_the_start_is_named(card, bundle, call, successes):
    card.fail(call, successes)
    with pytest.raises(BackendError, match=call):
        Predictor(bundle, **EXACT, backend="tensorrt")


@pytest.mark.parametrize(
    "call", ["cuMemcpyHtoDAsync", "cuEventRecord", "cuStreamWaitEvent", "cuGraphLaunch"]
)
def test_a_call_that_fails_in_a_request_spoils_no_later_one(card, six, aged, aged_on_the_cpu, call):
    with Predictor(six, **EXACT | {"max_batch": 40}) as gpu:
        for _ in range(3):
            card.fail(call, 2)
            with pytest.raises(BackendError, match=call):
                gpu.predict_batch(aged)
            assert card.pending_kernels() == 0
        card.fail("")
        assert_same(gpu.predict_batch(aged[::-1]), aged_on_the_cpu[::-1])


@pytest.mark.parametrize("call", ["deserialize_cuda_engine", "create_execution_context"])
def test_a_size_that_does_not_load_falls_back_and_says_so_once(
    card, bundle, model, pictures, caplog, call
):
    with Predictor(bundle, **EXACT | {"max_batch": 4}):
        held = card.held()
    card.tensorrt.failing[call] = lambda batch: batch >= 16
    with Predictor(bundle, **EXACT | {"max_batch": 64}, backend="tensorrt") as gpu:
        for _ in range(2):
            assert_same(gpu.predict_batch(pictures), model.predict_batch(pictures))
        assert (gpu.max_batch, card.held()) == (4, held)
    (warning,) = caplog.messages
    assert "at most 4" in warning and f"trouble in {call}" in warning


def test_too_little_memory_falls_back(card, layer, bundle, model, pictures, caplog):
    card.set_memory(600_000)
    with Predictor(bundle, **EXACT | {"max_batch": 64}, cuda_layer=layer) as gpu:
        assert (gpu.setup.backend, gpu.max_batch) == ("tensorrt", 16)
        assert_same(gpu.predict_batch(pictures), model.predict_batch(pictures))
    assert "memory" in caplog.text


def test_without_cuda_graphs_it_runs_and_says_so_once(card, bundle, model, pictures, caplog):
    card.fail("cuGraphInstantiateWithFlags")
    with Predictor(bundle, **EXACT) as gpu:
        assert_same(gpu.predict_batch(pictures[:3]), model.predict_batch(pictures[:3]))
    assert caplog.text.count("without a CUDA graph") == 1


def test_a_gpu_that_is_not_there(card, bundle):
    with pytest.raises(BackendError, match="cuda:3 was asked for"):
        Predictor(bundle, "cuda:3")
    card.unplug()
    with pytest.raises(BackendError, match="no usable GPU"):
        Predictor(bundle, "cuda")
    assert Predictor(bundle).setup.device == "cpu"


def test_the_benchmarks_gpu_path(card, bundle, glasses):
    options = ("--batch", "1,5", "--seconds", 0.01, "--no-start-up", "--format", "json")
    rows = json.loads(mwr("bench", bundle, glasses / "test", *options).stdout)["results"]
    assert [row["precision"] for row in rows] == ["fp16", "fp32", "int8"] * 2
    for row in rows:
        assert (row["backend"], row["hardware"], row["passes"]) == ("tensorrt", "Simulated GPU", 1)
        assert row["device_mb"] > 0 and row["stream_fps"] > 0 and all(row["breakdown_ms"].values())
