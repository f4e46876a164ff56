import gc
import multiprocessing
import os
import pickle
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from PIL import Image

from mwr import BundleError, ImageError, InputError, MWRError, Predictor
from mwr.runtime.backend import Meter
from tests.support import assert_same, run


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


def test_a_generator_may_reuse_its_array(model, pictures):
    def frames(frame=np.empty((64, 64, 3), np.uint8)):  # noqa: B008
        for path in pictures:
            frame[:] = Image.open(path)
            yield frame

    assert_same(model.predict_batch(frames()), model.predict_batch(pictures))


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


def test_the_trace_leads_to_the_result(model, pictures):
    found = model.predict(pictures[20], trace=True)
    assert (found.trace[0].start, found.trace[-1].rank) == (found.initial_rank, found.rank)
    for step in found.trace:
        middle, half = (step.lower + step.upper) / 2, (step.upper - step.lower) / 2
        assert step.estimate == pytest.approx(middle + step.rho * half, abs=1e-4)


def test_a_local_encoder_runs_only_for_the_images_that_enter_its_group(six, aged):
    with Predictor(six, "cpu") as model:
        model._meter = meter = Meter()
        found = model.predict_batch(aged, trace=True)
    entered = sum(len({step.regressor for step in each.trace}) for each in found)
    assert sum(sum(each.values()) for each in meter.passes) == entered < 5 * len(aged)


def growth_under_eight_threads(bundle, pictures):
    model = Predictor(bundle, "cpu", precision="fp32", max_batch=16)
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


def test_the_library_prints_nothing_and_imports_no_torch(bundle, pictures):
    code = "import sys, mwr; mwr.Predictor(sys.argv[1], 'cpu').predict(sys.argv[2]); "
    done = run(
        sys.executable, "-c", code + "assert 'torch' not in sys.modules", bundle, pictures[0]
    )
    assert done.stdout + done.stderr == ""
