"""Frames from other libraries. Their writes stay queued until something waits for them."""

import ctypes
import sys
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

from mwr import ImageError, Predictor
from tests.support import EXACT, assert_same, prepared


class Array:
    """Device memory whose library, like CuPy and PyTorch, has a current stream for each thread."""

    def __init__(self, app, shape, stream):
        self.app, self.shape, self.local = app, shape, threading.local()
        self.address, self.local.stream = app.allocate(int(np.prod(shape))), stream

    @property
    def stream(self):
        return getattr(self.local, "stream", 1)

    def write(self, pixels):
        self.app.upload(self.address, pixels, self.stream)
        return self

    def interface(self, **more):
        return {"shape": self.shape, "typestr": "|u1", "data": (self.address, False), **more}


class LikeCupy(Array):
    @property
    def __cuda_array_interface__(self):
        return self.interface(version=3, stream=self.stream)


class DLPackOnly(Array):
    dtype, gpu = np.uint8, 0

    def __dlpack_device__(self):
        return 2, self.gpu

    def __dlpack__(self, *, stream=None):
        with self.app.current():
            self.app.follow(stream or 1, self.stream)
        memory = (ctypes.c_char * int(np.prod(self.shape))).from_address(self.address)
        return np.ndarray(self.shape, self.dtype, memory).__dlpack__()


class LikePytorch(DLPackOnly):
    @property
    def __cuda_array_interface__(self):
        return self.interface(version=2)


KINDS = [LikeCupy, LikePytorch, DLPackOnly]


@pytest.fixture
def gpu(layer, app, bundle):
    with Predictor(bundle, **EXACT, cuda_layer=layer) as opened:
        yield opened


@pytest.fixture
def pixels(model, pictures):
    return prepared(model, pictures)


@pytest.mark.parametrize("kind", KINDS)
def test_a_batch_on_a_side_stream(card, app, gpu, model, pictures, pixels, kind):
    frames = kind(app, pixels.shape, app.stream()).write(pixels)
    with card.counting() as counts:
        found = gpu.predict_batch(frames)
    assert_same(found, model.predict_batch(pictures))
    assert counts["copies"] == 3 and counts["bytes_of_uploads"] < pixels[0].nbytes
    if "pycuda" not in gpu.setup.versions:
        assert counts["waits"] == 3


@pytest.mark.parametrize("kind", KINDS)
def test_a_list_of_frames_is_read_on_the_callers_thread(app, gpu, model, pictures, pixels, kind):
    stream = app.stream()
    frames = [kind(app, each.shape, stream).write(each) for each in pixels]
    assert_same(gpu.predict_batch(frames), model.predict_batch(pictures))
    assert_same([gpu.predict(frames[0].write(pixels[-1]))], model.predict_batch(pictures[-1:]))


@pytest.mark.parametrize(
    ("about", "stream"),
    [({"version": 2}, 0), ({"version": 3, "stream": 2}, 2), ({"version": 3, "stream": None}, 0)],
    ids=["an old interface", "each thread's own", "PyCUDA and Numba"],
)
def test_the_default_streams(app, gpu, model, pictures, pixels, about, stream):
    array = Array(app, pixels.shape, stream).write(pixels)
    frames = SimpleNamespace(__cuda_array_interface__=array.interface(**about))
    assert_same(gpu.predict_batch(frames), model.predict_batch(pictures))


@pytest.mark.parametrize("kind", KINDS)
def test_a_generator_may_refill_one_buffer(card, app, gpu, model, pictures, pixels, kind):
    frame, expected = kind(app, pixels[0].shape, app.stream()), model.predict_batch(pictures)
    assert_same(gpu.predict_batch(frame.write(each) for each in pixels), expected)
    with card.counting() as counts:
        for _ in range(4):
            assert_same(gpu.predict_batch(frame.write(each) for each in pixels[:9]), expected[:9])
    assert counts["allocations"] == 0


def test_frames_that_cannot_be_used(app, gpu, model, pixels):
    array = DLPackOnly(app, pixels.shape, app.stream())
    for change, cause in [
        ({"typestr": "<f4"}, "must be uint8"),
        ({"shape": pixels.shape[1:]}, r"shape \(N, H, W, 3\)"),
        ({"shape": (1, 0, 32, 3)}, "empty"),
        ({"shape": (1, 16, 32, 3)}, r"prepared array is uint8 of shape \(32, 32, 3\)"),
    ]:
        with pytest.raises(ImageError, match=cause):
            frames = SimpleNamespace(__cuda_array_interface__=array.interface(**change))
            gpu.predict_batch(frames, prepared=True)
    with pytest.raises(ImageError, match="on the CPU"):
        model.predict_batch(array)
    array.dtype = np.int8
    with pytest.raises(ImageError, match="not int8"):
        gpu.predict_batch(array)
    array.gpu = 1
    with pytest.raises(ImageError, match="on cuda:1 and the predictor is on cuda:0"):
        gpu.predict_batch(array)


def test_no_library_passes_frames_of_another_gpu(card, app, gpu, pixels):
    class OnTheSecond(LikeCupy, DLPackOnly):
        gpu = 1

    with pytest.raises(ImageError, match="on cuda:1 and"):
        gpu.predict_batch(OnTheSecond(app, pixels.shape, app.stream()))
    card.set_memorys_gpu(1)
    with pytest.raises(ImageError, match="on cuda:1 and"):
        gpu.predict_batch(LikeCupy(app, pixels.shape, app.stream()))


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_frames_whose_gpu_is_not_their_librarys_current_one(
    app, gpu, model, pictures, pixels, library, monkeypatch
):
    current = [1]

    @contextmanager
    def switch(array):
        current.append(array.gpu)
        yield
        current.pop()

    class Tensor(LikePytorch):
        def __dlpack__(self, *, stream=None):
            if current[-1] != self.gpu:
                raise BufferError("Can't export tensors on a different CUDA device index.")
            return super().__dlpack__(stream=stream)

    class Cupy(DLPackOnly):
        device = property(switch)

        @property
        def __cuda_array_interface__(self):
            return self.interface(version=3, stream=self.stream if current[-1] == self.gpu else 1)

    torch = SimpleNamespace(Tensor=Tensor, cuda=SimpleNamespace(device_of=switch))
    monkeypatch.setitem(sys.modules, "torch", torch)
    frames = (Tensor if library == "torch" else Cupy)(app, pixels.shape, app.stream()).write(pixels)
    assert_same(gpu.predict_batch(frames), model.predict_batch(pictures))
    assert current == [1]
