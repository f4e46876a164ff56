import threading
from concurrent.futures import wait

import pytest
from PIL import Image

from mwr import Batcher, ImageError, MWRError, OverloadedError, Predictor
from mwr.runtime import batcher as module
from mwr.runtime.crops import Cropper
from tests.data.test_images import claiming, saved
from tests.support import assert_same, held_back, soon


def test_images_that_wait_share_a_batch_and_get_their_own_results(model, pictures):
    sizes = []
    with Batcher(model, on_batch=sizes.append) as batcher:
        with held_back(model) as busy:
            futures = [batcher.submit(pictures[0])]
            assert busy.wait(10)
            futures += batcher.submit_all(pictures[1:13])
            bad = batcher.submit(b"no image")
            traced = batcher.submit(pictures[20], trace=True)
            soon(lambda: len(batcher._ready) == 13)
        assert_same([each.result()[0] for each in futures], model.predict_batch(pictures[:13]))
        assert traced.result() == [model.predict(pictures[20], trace=True)]
        assert isinstance(bad.exception(), ImageError)
    assert sorted(sizes) == [1, 1, 12] and batcher.waiting == 0


def test_a_full_queue_refuses_and_recovers_and_closing_finishes_it(model, pictures):
    batcher = Batcher(model, max_queue=3)
    with held_back(model):
        futures = batcher.submit_all(pictures[:2])
        with pytest.raises(OverloadedError):
            batcher.submit_all(pictures[:2])
        assert batcher.submit(pictures[0]).cancel()
    soon(lambda: not batcher.waiting)
    futures += batcher.submit_all(pictures[:3])
    batcher.close()
    assert all(each.result(0) for each in futures)
    with pytest.raises(MWRError, match="closed"):
        batcher.submit(pictures[0])


def test_large_pictures_are_decoded_one_at_a_time_and_hold_no_small_one_up(model, monkeypatch):
    threads, go, crops = set(), threading.Event(), Cropper.decode
    large, small = (saved(Image.new("L", (side, side)), "PNG") for side in (300, 30))

    def watched(cropper, source):
        if source is large:
            threads.add(threading.current_thread())
            go.wait(10)
        return crops(cropper, source)

    monkeypatch.setattr(module, "LARGE_PIXELS", 10_000)
    monkeypatch.setattr(Cropper, "decode", watched)
    with Batcher(model) as batcher:
        futures = batcher.submit_all([large] * 20)
        assert batcher.submit(small).result(5)
        go.set()
        wait(futures)
        assert "past the limit of 64,000,000" in str(batcher.submit(claiming(9000)).exception())
    assert len(threads) == 1


def test_decoding_waits_while_the_model_is_behind(model, pictures, monkeypatch):
    backlog, take = [], Batcher._next_jobs
    monkeypatch.setattr(Batcher, "_next_jobs", lambda b: backlog.append(len(b._ready)) or take(b))
    with Batcher(model) as batcher, held_back(model):
        batcher.submit_all(pictures * 3)
        soon(lambda: len(batcher._ready) >= 4 * model.max_batch)
        wait(batcher.submit_all([b"behind all others"]), timeout=0.5)
    assert max(backlog) == 4 * model.max_batch


@pytest.mark.parametrize("threads", [1, 3])
def test_it_decodes_on_as_many_threads_as_the_model_may_use(bundle, pictures, threads):
    before = set(threading.enumerate())
    with Predictor(bundle, "cpu", threads=threads) as model, Batcher(model) as batcher:
        for future in batcher.submit_all(pictures):
            future.result()
        new = set(threading.enumerate()) - before
    assert sum(each.name.startswith("mwr-decode_") for each in new) == threads
