"""Faces found and cut on the card, held to the CPU's."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mwr import BackendError, Batcher, MWRError, Predictor, Watcher
from mwr.data.images.pictures import Photo
from mwr.faces.detection import FINE_SCALE, _views
from mwr.faces.looks import Look
from mwr.faces.yunet import YuNet
from mwr.runtime import build
from mwr.runtime.backends.cuda.faces import detector, plan
from mwr.runtime.backends.cuda.faces.store import Store
from tests.clips import scene, write_clip
from tests.runtime.test_device_frames import KINDS, LikeCupy
from tests.support import AGES, DATA, EXACT, assert_same, needs_data, portrait, soon

ON_CARD = {"device": "cuda", "max_batch": 4, "threads": 2}


@pytest.fixture
def small_canvases(monkeypatch):
    """Without those for large pictures, whose probe takes a CPU seconds."""
    some = {size: each for size, each in plan._CANVASES.items() if max(size) <= 384}
    monkeypatch.setattr(plan, "_CANVASES", some)


@pytest.fixture(scope="module")
def cpu():
    with Predictor(AGES, "cpu") as model:
        yield model


@pytest.fixture
def gpu(layer, small_canvases, monkeypatch):
    with monkeypatch.context() as patches:
        patches.delattr(YuNet, "__init__")  # It needs no session of ONNX Runtime.
        model = Predictor(AGES, **ON_CARD, cuda_layer=layer)
    with model:
        yield model


def pair():
    return scene((420, 300), (portrait(200), (0, 20)), (portrait(120), (280, 100)))


def assert_near(found, expected, years=0.3):
    assert [each.box for each in found] == [pytest.approx(e.box, abs=1) for e in expected] != []
    assert [each.doubt for each in found] == [each.doubt for each in expected]
    assert np.mean([abs(a.value - b.value) for a, b in zip(found, expected, strict=True)]) < years


def test_photos_in_each_turn_and_crops(gpu, cpu):
    for turn in range(4):
        photo = np.rot90(np.asarray(pair()), turn)
        assert_near(gpu.predict_faces(photo), cpu.predict_faces(photo))
    crop = np.pad(cpu.cropper()(portrait(512))[0].pixels, ((9, 0), (9, 0), (0, 0)), "edge")
    both = [crop[..., ::-1], np.asarray(portrait())[..., ::-1]]
    assert_near(gpu.predict_batch(both, bgr=True), cpu.predict_batch(both, bgr=True))
    assert_near([gpu.predict(dark := both[1] // 5)], [cpu.predict(dark)])
    assert gpu.predict_faces(np.zeros((1, 1, 3), np.uint8)) == []


def test_a_followed_frame_is_one_upload_two_waits_and_no_crop_back(
    card, gpu, cpu, tmp_path, monkeypatch
):
    monkeypatch.setattr("mwr.faces.following._WHOLE_EVERY", 0)
    clip = [scene((448, 320), (portrait(160), (20 + 2 * n, 20))) for n in range(8)]
    counted = []
    for length in (4, 8):  # Both search their first frame and their last, whole.
        path = write_clip(
            tmp_path / f"{length}.mp4", clip[:length], [n / 25 for n in range(length)]
        )
        with card.counting() as counts:
            frames = list(gpu.predict_video(path))
        counted.append(counts)
    assert_near([each for (each,) in frames], [each for (each,) in cpu.predict_video(path)])
    each = {key: (counted[1][key] - counted[0][key]) / 4 for key in counted[0]}
    assert 1 <= each["waits"] <= 2
    assert 1 <= each["bytes_of_uploads"] / (448 * 320 * 1.5) < 1.5  # Its rows are padded.
    assert each["bytes_of_downloads"] < 160 * 160 * 3 / 10


def test_frames_of_any_size_and_layout_on_the_card(card, app, gpu, cpu):
    rgb, expected = np.asarray(pair()), cpu.predict_faces(pair())
    padded = np.pad(rgb[..., ::-1], ((0, 0), (0, 12), (0, 1)))
    pitched = LikeCupy(app, padded.shape, app.stream()).write(padded)
    about = pitched.interface(version=3, stream=pitched.stream, strides=padded.strides)
    bgra = SimpleNamespace(__cuda_array_interface__=about | {"shape": (300, 420, 4)})
    planes = np.ascontiguousarray(rgb.transpose(2, 0, 1))
    with card.counting() as counts:
        for kind in KINDS:
            assert_near(gpu.predict_faces(kind(app, rgb.shape, app.stream()).write(rgb)), expected)
        assert_near(gpu.predict_faces(bgra, bgr=True), expected)
        batch = LikeCupy(app, (2, *planes.shape), app.stream()).write(np.stack([planes] * 2))
        assert_near(gpu.predict_batch(batch), expected[:1] * 2)
    assert counts["bytes_of_downloads"] / 6 < rgb.nbytes / 4  # Only the candidates.
    one, photos = LikeCupy(app, rgb.shape, app.stream()), [rgb, rgb[:, ::-1].copy()]
    assert_near([*gpu.predict_stream(map(one.write, photos))], cpu.predict_batch(photos))


def test_a_model_of_whole_pictures_resizes_on_the_card(
    app, small_canvases, bundle, model, pictures
):
    photos = [np.asarray(Image.open(each).resize((150, 101))) for each in pictures[::8]]
    frames = LikeCupy(app, (5, 101, 150, 3), app.stream()).write(np.stack(photos))
    with Predictor(bundle, **EXACT) as gpu:
        assert_same(gpu.predict_batch(frames), model.predict_batch(photos), tolerance=0.1)
        crops = np.stack([gpu.manifest.preprocessing(Image.fromarray(each)) for each in photos])
        swapped = LikeCupy(app, crops.shape, app.stream()).write(crops[..., ::-1].copy())
        assert_same(gpu.predict_batch(swapped, bgr=True), model.predict_batch(photos))
        mixed = [LikeCupy(app, crops[0].shape, app.stream()).write(crops[0]), *photos[1:]]
        assert_same(gpu.predict_batch(mixed), model.predict_batch(photos))


def test_threads_share_batches(card, gpu, cpu, monkeypatch):
    finder, rounds = gpu.face_finder().detector, []
    work = finder._shared_looks._work
    monkeypatch.setattr(finder._shared_looks, "_work", lambda e: rounds.append(len(e)) or work(e))
    photos = [portrait(200 + 20 * n) for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        with finder._shared_looks._running:
            found = pool.map(gpu.predict, photos)
            soon(lambda: len(finder._shared_looks._waiting) == 4)
        assert_near(list(found), cpu.predict_batch(photos))
    assert rounds[0] == 4
    with Batcher(gpu) as batcher:
        assert_near([e.result()[0] for e in batcher.submit_all(photos)], cpu.predict_batch(photos))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda found: "faces" in found and found["faces"].fill(0),
        lambda found: "crops" in found and found["crops"].fill(0),
        lambda found: "faces" in found and np.copyto(found["faces"], found["faces"][::-1]),
        lambda found: "crops" in found and np.copyto(found["crops"], found["crops"][::-1]),
    ],
    ids=["no faces", "black crops", "mixed looks", "mixed cuts"],
)
def test_engines_that_fail_the_probe_leave_the_search_to_the_cpu(
    card, app, small_canvases, cpu, caplog, spoil
):
    card.tensorrt.spoil, rgb = spoil, np.asarray(pair())
    with Predictor(AGES, **ON_CARD) as gpu:
        frame = LikeCupy(app, rgb.shape, app.stream()).write(rgb)
        assert_near(gpu.predict_faces(frame), cpu.predict_faces(rgb), years=0.05)
    (line,) = caplog.messages
    assert "Faces are found on the CPU, since" in line and "probe" in line


def test_build_makes_them_again_if_the_cached_ones_fail(card, small_canvases):
    card.tensorrt.spoil = lambda found: "faces" in found and found["faces"].fill(0)
    with pytest.raises(BackendError, match="engines for faces"):
        build(AGES, "cuda", backend="tensorrt", max_batch=4)
    card.tensorrt.spoil = None
    assert build(AGES, "cuda", backend="tensorrt", max_batch=4).probed
    built = len(card.tensorrt.built)
    with Predictor(AGES, **ON_CARD) as gpu:
        assert isinstance(gpu.face_finder().detector, detector.GpuDetector)
    assert len(card.tensorrt.built) == built


def test_the_search_can_be_kept_on_the_cpu(card):
    with Predictor(AGES, **ON_CARD, detector_device="cpu") as gpu:
        assert isinstance(gpu.face_finder().detector, YuNet)


@given(st.integers(1, 20_000), st.integers(1, 20_000), st.integers(0, 1))
def test_a_canvas_holds_every_look(width, height, turn):
    for view in _views(None, (0, 0, width, height), FINE_SCALE):
        size = Look(view, turn, 0).size
        assert np.all(np.less_equal(size, PLAN.canvas_for(size)))


PLAN = plan.FacePlan(160)


def test_a_picture_waits_for_room_and_one_that_is_too_large_is_reduced():
    store, photo, order = Store(1000), Photo(Image.new("RGB", (10, 10))), []

    def another():
        with store.hold([photo]) as (held,):
            order.append(held.start)

    with store.hold([photo] * 3) as three:
        assert [b.start - a.start for a, b in pairwise(three)] == [300, 300]
        (thread := threading.Thread(target=another)).start()
        thread.join(0.2)
        order.append("left")
    thread.join()
    with store.hold([Photo(Image.new("RGB", (40, 30)))]) as (large,):
        assert (large.size, large.channels[0][3:]) == ((40, 30), (15, 20))
    assert order == ["left", 0]


@pytest.mark.slow
@needs_data
def test_real_photos_and_clips(card, cpu):
    photos = [*sorted((DATA / "fgnet").glob("*.JPG"))[::3], DATA / "awkward" / "sideways.jpg"]
    photos.append(scene((2304, 1536), (portrait(1100), (900, 100))))
    with Predictor(AGES, **ON_CARD, backend="tensorrt-rtx") as gpu:
        found = [[face for photo in photos for face in m.predict_faces(photo)] for m in (gpu, cpu)]
        for name in ("awkward/crossing.mp4", "footage/sign-eat.mkv"):
            faces = [
                [e for f in m.predict_video(DATA / name, every=3) for e in f] for m in (gpu, cpu)
            ]
            assert [each.track for each in faces[0]] == [each.track for each in faces[1]]
            found = [a + b for a, b in zip(found, faces, strict=True)]
    assert np.mean([abs(a.value - b.value) for a, b in zip(*found, strict=True)]) < 0.3


def test_a_video_of_frames_on_the_card_is_followed_there(card, app, gpu, cpu):
    rgb = np.asarray(pair())
    frame = LikeCupy(app, rgb.shape, app.stream()).write(rgb)
    with card.counting() as counts:
        found = list(gpu.predict_video([(n / 5, frame) for n in range(3)]))
    assert_near(found[0].predictions, cpu.predict_faces(pair()))
    assert [[each.track for each in own] for own in found] == [[0, 1]] * 3
    assert counts["bytes_of_downloads"] < rgb.size
    assert found[0].image.tobytes() == rgb.tobytes()
    gpu.close()
    with pytest.raises(MWRError, match="its Predictor is closed"):
        found[1].image.tobytes()


def test_a_watcher_takes_frames_that_are_pushed_on_the_card(app, layer, small_canvases):
    rgb = np.asarray(pair())
    with Watcher(AGES, **ON_CARD, cuda_layer=layer) as watcher:
        watcher.push("till", LikeCupy(app, rgb.shape, app.stream()).write(rgb))
        assert [each.event for each in islice(watcher, 3)] == ["up", "arrived", "arrived"]
