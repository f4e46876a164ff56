import gc
import multiprocessing
import os
import pickle
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait

import numpy as np
import psutil
import pytest
from PIL import Image

from mwr import BackendError, BundleError, ImageError, InputError, MWRError, Prediction, Predictor
from mwr.bench.speed.breakdown import break_down
from mwr.data.lists.samples import read_list
from tests.support import assert_same, prepared, run


def test_every_kind_of_input_gives_the_same_result(model, pictures):
    path = pictures[17]
    image = Image.open(path)
    pixels, expected = np.asarray(image), model.predict(path)
    ready = model.manifest.preprocessing(image)
    found = [model.predict(each) for each in (str(path), path.read_bytes(), image, pixels)]
    found += [model.predict(pixels[..., ::-1], bgr=True), model.predict(ready, prepared=True)]
    found.append(model.predict(ready[..., ::-1], prepared=True, bgr=True))
    assert found == [expected] * 7


def test_any_batch_equals_single_calls(model, pictures):
    singles = [model.predict(path) for path in pictures]
    assert len({each.rank for each in singles}) > 5
    assert_same(model.predict_batch(pictures), singles)
    assert_same(model.predict_batch(np.stack([Image.open(path) for path in pictures])), singles)
    assert model.predict_batch([]) == []


class Camera:
    """An iterable that is not an iterator, and shows each picture in the same buffer."""

    def __init__(self, pictures, kind):
        self.pictures, self.kind = pictures, kind

    def __iter__(self):
        array, image = np.empty((64, 64, 3), np.uint8), Image.new("RGB", (64, 64))
        encoded = bytearray(20_000)
        forms = {"array": array, "PIL": image, "bytes": encoded, "view": memoryview(encoded)}
        if self.kind == "tensor":
            forms["tensor"] = pytest.importorskip("torch").from_numpy(array)
        for path in self.pictures:
            array[:], encoded[: path.stat().st_size] = Image.open(path), path.read_bytes()
            image.paste(Image.open(path))
            yield forms[self.kind]


@pytest.mark.parametrize("kind", ["array", "PIL", "bytes", "view", "tensor"])
@pytest.mark.parametrize("wrap", [iter, lambda camera: camera], ids=["generator", "iterable"])
def test_a_source_may_reuse_its_buffer(model, pictures, kind, wrap):
    assert_same(model.predict_batch(wrap(Camera(pictures, kind))), model.predict_batch(pictures))


def test_tensors_on_the_cpu(model, pictures):
    torch = pytest.importorskip("torch")
    batch = torch.from_numpy(prepared(model, pictures))
    assert_same(model.predict_batch(batch, prepared=True), model.predict_batch(pictures))
    with pytest.raises(ImageError, match="not a uint8 array"):
        model.predict(torch.zeros(32, 32, 3, requires_grad=True))


@pytest.mark.parametrize("count", [0, 1, 2, 17, 40])
def test_columns_hold_the_predictions(model, pictures, count):
    columns = model.predict_batch(pictures[:count], columns=True)
    assert_same(columns.rows(), [model.predict(path) for path in pictures[:count]])
    assert columns.rows() == model.predict_batch(pictures[:count])
    assert [tuple(each) for each in columns.interval] == [p.interval for p in columns.rows()]
    assert (len(columns), columns["interval"].shape, columns.label) == (count, (count, 2), None)
    assert [columns[name].dtype.kind for name in ("rank", "value", "converged")] == [*"ifb"]


def test_columns_make_no_predictions_and_name_a_bad_image(model, pictures, monkeypatch):
    buffer = model.input_buffer(40)
    buffer[:] = prepared(model, pictures)[..., ::-1]
    expected = [each.rank for each in model.predict_batch(pictures)]
    monkeypatch.setattr(Prediction, "__init__", None)
    found = model.predict_batch(buffer, prepared=True, bgr=True, columns=True)
    assert found.rank.tolist() == expected
    with pytest.raises(ImageError, match="image 18 of the batch"):
        model.predict_batch([*pictures[:18], b"junk"], columns=True)
    with pytest.raises(ImageError, match=r"image 0 of the batch: .* shape \(32, 32, 3\)"):
        model.predict_batch(buffer[:, 1:], prepared=True, columns=True)
    with pytest.raises(InputError, match="trace"):
        model.predict_batch(pictures, columns=True, trace=True)


def test_a_bad_image_costs_one_result_in_a_stream(model, pictures):
    inputs = [pictures[0], b"junk", pictures[-1]]
    first, bad, last = model.predict_stream(inputs)
    assert isinstance(bad, ImageError)
    assert_same([first, last], model.predict_batch(inputs[::2]))
    with pytest.raises(ImageError, match="image 1 of the batch"):
        model.predict_batch(inputs)


def test_wrong_arguments(model, bundle, pictures):
    with pytest.raises(ImageError, match="use predict"):
        model.predict_batch(pictures[0])
    with pytest.raises(ImageError, match=r"shape \(32, 32, 3\)"):
        model.predict(np.zeros((64, 64, 3), np.uint8), prepared=True)
    for options in ({"device": "tpu"}, {"max_batch": 0}, {"device": "cpu", "backend": "tensorrt"}):
        with pytest.raises(InputError):
            Predictor(bundle, **options)


def test_a_precision_that_is_not_there_is_an_error(six):
    with pytest.raises(BundleError, match="fp32 and fp16 only"):
        Predictor(six, precision="int8")


def test_the_trace_has_the_rho_of_the_trained_heads(model, trained, pictures):
    """PyTorch's own heads, on the image and on the files that the bundle names as references."""
    torch = pytest.importorskip("torch")
    from mwr.train.run_folder import load_weights, read_run

    network = load_weights(trained, read_run(trained).config.build())
    paths = {sample.row: sample.path for sample in read_list(trained / "train.csv")}
    regressors = model.manifest.method.regressors
    found = model.predict(pictures[20], trace=True)
    assert (found.trace[0].start, found.trace[-1].rank) == (found.initial_rank, found.rank)
    for step in found.trace:
        index = [each.name for each in regressors].index(step.regressor)
        (window,) = (
            w for w in regressors[index].windows if (w.lower, w.upper) == (step.lower, step.upper)
        )
        files = paths[window.lower_reference.row], paths[window.upper_reference.row], pictures[20]
        assert [int(each.parent.name) for each in files[:2]] == [step.lower, step.upper]
        with torch.no_grad():
            features = network.encoders[0](torch.from_numpy(prepared(model, files)))
            rho = float(network.heads[index](*features))
        assert step.rho == pytest.approx(rho, abs=1e-3)
        middle, half = (step.lower + step.upper) / 2, (step.upper - step.lower) / 2
        assert step.estimate == pytest.approx(middle + rho * half, abs=1e-2)


@pytest.mark.parametrize("count", [1, 3])
def test_a_table_that_is_not_finite_is_an_error(model, count):
    huge = np.full((count, model.manifest.features), 3e38)
    with pytest.raises(BackendError, match="not finite"):
        model.predict_features(huge)


def test_a_local_encoder_runs_only_for_the_images_that_enter_its_group(six, aged):
    with Predictor(six, "cpu") as model:
        passes = break_down(model, aged).passes(6)
        found = model.predict_batch(aged, trace=True)
    entered = sum(len({step.regressor for step in each.trace}) for each in found)
    assert passes == entered < 5 * len(aged)


def growth_under_eight_threads(bundle, pictures):
    model = Predictor(bundle, "cpu", precision="fp32", max_batch=16, threads=2)
    arrays = [np.asarray(Image.open(path)) for path in pictures]
    expected = [model.predict(each) for each in arrays]

    def calls(count, thread):
        places = [(thread + n) % len(arrays) for n in range(count)]
        return all(model.predict(arrays[at]) == expected[at] for at in places)

    with model, ThreadPoolExecutor(8) as pool:
        assert all(pool.map(calls, [100] * 8, range(8)))
        gc.collect()
        before = psutil.Process().memory_info().rss
        assert all(pool.map(calls, [1250] * 8, range(8)))
        return psutil.Process().memory_info().rss - before


def test_eight_threads_get_the_single_threads_results_in_flat_memory(bundle, pictures):
    # In a new process, so that what earlier tests left running is not counted.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(growth_under_eight_threads, bundle, pictures).result() < 3e6


def test_close_waits_for_a_call_in_progress(bundle, model, pictures):
    opened, inside, go_on = (
        Predictor(bundle, "cpu", precision="fp32"),
        *map(threading.Semaphore, (0, 0)),
    )

    class SlowPath(os.PathLike):
        def __fspath__(self):
            inside.release()
            go_on.acquire()
            return str(pictures[9])

    with ThreadPoolExecutor(2) as pool:
        call = pool.submit(opened.predict, SlowPath())
        inside.acquire()
        closing = pool.submit(opened.close)
        closed_early = wait([closing], timeout=0.2).done
        go_on.release()
    assert not closed_early and call.result() == model.predict(pictures[9])


def test_use_after_close(bundle, pictures):
    with Predictor(bundle, "cpu") as model:
        pass
    model.close()
    for call in (model.predict, model.predict_faces, lambda path: model.predict_batch([path])):
        with pytest.raises(MWRError, match="closed"):
            call(pictures[0])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_use_in_another_process(model, pictures):
    with pytest.raises(MWRError, match="another process"):
        pickle.dumps(model)
    if not (child := os.fork()):
        try:
            model.predict(pictures[0])
        except MWRError as error:
            os._exit(7 if "fork" in str(error) else 1)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


def test_the_cpus_path_prints_nothing_and_imports_nothing_of_torch_or_cuda(bundle, pictures):
    code = """
import sys, mwr
mwr.Predictor(sys.argv[1], "cpu").predict(sys.argv[2])
assert not [name for name in sys.modules if {"torch", "cuda", "tensorrt"} & {*name.split(".")}]
"""
    done = run(sys.executable, "-c", code, bundle, pictures[0])
    assert done.stdout + done.stderr == ""
