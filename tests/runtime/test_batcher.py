import threading
import time
from concurrent.futures import wait

import pytest
from PIL import Image

from mwr import Batcher, ImageError, InputError, MWRError, OverloadedError, Predictor
from mwr.runtime import batcher as module
from mwr.runtime.crops import Cropper
from tests.clips import scene
from tests.data.images.test_loading import claiming, saved
from tests.support import assert_same, held_back, portrait, soon, with_distribution


def crowd(across, down=1):
    """The portrait's head, side by side."""
    head = portrait().crop((60, 20, 200, 200)).resize((84, 108))
    corners = [(84 * x, 108 * y) for x in range(across) for y in range(down)]
    return scene((84 * across, 108 * down), *((head, corner) for corner in corners))


def test_images_that_wait_share_a_batch_and_get_their_own_results(model, pictures):
    sizes = []
    with Batcher(model, on_batch=sizes.append) as batcher:
        with held_back(model) as busy:
            futures = [batcher.submit(pictures[0])]
            assert busy.wait(10)
            futures += map(batcher.submit, pictures[1:13])
            bad = batcher.submit(b"no image")
            traced = batcher.submit(pictures[20], trace=True)
            soon(lambda: len(batcher._ready) == 13)
        assert_same([each.result()[0] for each in futures], model.predict_batch(pictures[:13]))
        assert traced.result() == [model.predict(pictures[20], trace=True)]
        assert isinstance(bad.exception(), ImageError)
    assert sorted(sizes) == [1, 1, 12] and batcher.waiting == 0


def test_calls_that_ask_for_different_chances_share_a_batch(bundle, pictures, tmp_path):
    asked, sizes = [{}, {"at_least": 3}, {"at_least": ["5", 2], "probabilities": True}], []
    with (
        Predictor(with_distribution(bundle, tmp_path / "a.mwr"), "cpu", precision="fp32") as model,
        Batcher(model, on_batch=sizes.append) as batcher,
    ):
        with held_back(model) as busy:
            batcher.submit(pictures[0])
            assert busy.wait(10)
            futures = [batcher.submit(pictures[15 + n], **own) for n, own in enumerate(asked)]
            with pytest.raises(InputError, match="outside the ranks"):
                batcher.submit(pictures[0], at_least=50)
            soon(lambda: len(batcher._ready) == 3)
        for n, own in enumerate(asked):
            (found,), alone = futures[n].result(), model.predict(pictures[15 + n], **own)
            assert found.as_dict().keys() == alone.as_dict().keys()
            assert found.at_least == pytest.approx(alone.at_least, abs=1e-4)
            assert found.probabilities == pytest.approx(alone.probabilities, abs=1e-4)
    assert sizes == [1, 3]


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


def test_decoding_waits_while_the_model_is_behind(model, pictures):
    bound = 4 * model.max_batch
    with Batcher(model, max_faces=20, max_queue=200) as batcher, held_back(model):
        batcher.submit_all(pictures * 3)
        soon(lambda: len(batcher._ready) >= bound)
        assert isinstance(batcher.submit(b"another caller's").exception(10), ImageError)
        time.sleep(0.3)
        assert len(batcher._ready) < bound + model.threads
        for picture in pictures:
            batcher.submit(picture)
        soon(lambda: len(batcher._ready) >= 4 * 20)
        time.sleep(0.3)
        assert len(batcher._ready) < 4 * 20 + model.threads


def test_a_crowd_shares_its_batches_and_holds_nobody_up(model, pictures):
    photo, sizes, before = crowd(6, 4), [], []
    with Batcher(model, on_batch=sizes.append) as batcher:
        with held_back(model) as busy:
            many = batcher.submit(photo, faces=True)
            assert busy.wait(20)
            one = batcher.submit(pictures[0])
            one.add_done_callback(lambda _: before.append(sum(sizes)))
            soon(lambda: len(batcher._ready) == 24 - 4 + 1)
        faces = model.predict_faces(photo)
        assert_same(many.result(), faces)
        assert [each.box for each in many.result()] == [each.box for each in faces]
        assert_same(one.result(), [model.predict(pictures[0])])
    assert before == [4 + 4 + 1] and one.result()[0].box is None


def test_calls_take_turns_at_decoding(bundle, pictures, monkeypatch):
    order, go, decode = [], threading.Event(), Cropper.decode

    def watched(cropper, source):
        go.wait(10)
        order.append(source)
        return decode(cropper, source)

    monkeypatch.setattr(Cropper, "decode", watched)
    with Predictor(bundle, "cpu", threads=1) as model, Batcher(model) as batcher:
        batcher.submit_all(pictures[1:])
        batcher.submit(pictures[0])
        go.set()
    assert order.index(pictures[0]) <= 2


def test_the_faces_of_a_call_are_bounded(model):
    with Batcher(model, max_faces=3) as batcher:
        assert len(batcher.submit(crowd(3), faces=True).result()) == 3
        with pytest.raises(InputError, match="limit of 3 faces"):
            batcher.submit(crowd(4), faces=True).result()
        errors = [each.exception() for each in batcher.submit_all([crowd(2)] * 2, faces=True)]
        assert errors.count(None) == 1


def test_the_rest_of_a_cancelled_crowd_is_not_ranked(model):
    sizes = []
    with Batcher(model, on_batch=sizes.append) as batcher, held_back(model) as busy:
        future = batcher.submit(crowd(6), faces=True)
        assert busy.wait(20) and future.cancel()
    assert sizes == [4] and not batcher.waiting


@pytest.mark.parametrize("threads", [1, 3])
def test_it_decodes_on_as_many_threads_as_the_model_may_use(bundle, pictures, threads):
    before = set(threading.enumerate())
    with Predictor(bundle, "cpu", threads=threads) as model, Batcher(model) as batcher:
        for future in batcher.submit_all(pictures):
            future.result()
        new = set(threading.enumerate()) - before
    assert sum(each.name.startswith("mwr-decode_") for each in new) == threads
