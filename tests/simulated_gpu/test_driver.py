"""The driver is as strict as the other tests assume."""

import ctypes

import numpy as np
import pytest

from mwr import BackendError

driver = pytest.importorskip("cuda.bindings.driver")


@pytest.fixture
def kernel(card, app):
    """Launches a kernel that writes 4 bytes, and returns the driver's status."""
    handle, library = ctypes.c_void_p(), card.library
    library.simKernelCreate(ctypes.byref(handle), ctypes.c_double(0))
    card.tasks.append(lambda: None)

    def launch(address, stream):
        ranges = (ctypes.c_size_t * 3)(address, 4, 1)
        return library.simKernelLaunch(handle, ctypes.c_void_p(stream), 0, 1, ranges)

    launch.destroy = lambda: library.simKernelDestroy(handle)
    yield launch
    app.finish()
    launch.destroy()


def test_work_runs_only_when_it_or_what_follows_it_is_awaited(card, app):
    first, second, other = app.stream(), app.stream(), app.stream()
    source, target, memory = app.pinned(4), app.pinned(4), app.allocate(4)
    source[:], target[:] = 1, 0
    with card.counting() as counts:
        app.upload(memory, source, first)
        app.follow(second, first)
        app.download(target, memory, second)
        app.wait(other)
        assert not target.any()
        source[:] = 2
        app.wait(second)
    assert target.tolist() == [2] * 4
    assert [counts[key] for key in ("waits", "uploads", "bytes_of_downloads")] == [2, 1, 4]


def test_a_missing_event_is_a_race(card, app):
    memory = app.allocate(4)
    app.upload(memory, app.pinned(4), app.stream())
    with pytest.raises(BackendError):
        app.download(app.pinned(4), memory, app.stream())
    assert "a race" in card.take_mistakes()[0]


@pytest.mark.parametrize("what", ["wait", "wait for another", "allocate", "pageable", "cold"])
def test_what_a_capture_forbids(card, app, kernel, caplog, what):
    stream, other, memory = app.stream(), app.stream(), app.allocate(4)
    work = {
        "wait": lambda: app.wait(stream),
        "wait for another": lambda: app.wait(other),
        "allocate": lambda: app.allocate(4),
        "pageable": lambda: app.upload(memory, np.zeros(4, np.uint8), stream),
        "cold": lambda: kernel(memory, stream),
    }[what]
    assert app.capture(stream, work) is work
    assert "capture" in card.take_mistakes()[0] and "without a CUDA graph" in caplog.text


def test_alignment_bounds_and_flags(card, app, kernel):
    stream, memory = app.stream(), app.allocate(260)
    assert [bool(kernel(memory + at, stream)) for at in (0, 4, 256, 512)] == [0, 1, 0, 1]
    assert driver.cuStreamCreate(7)[0] and driver.cuEventCreate(99)[0]
    for mistake, word in zip(
        card.take_mistakes(), ["256", "outside", "flags", "flags"], strict=True
    ):
        assert word in mistake


def test_teardown_in_the_wrong_order(card, app, kernel):
    stream, memory = app.stream(), app.allocate(4)
    kernel(memory, stream)
    assert driver.cuMemFree(memory)[0] and driver.cuStreamDestroy(stream)[0] and kernel.destroy()
    app.wait(stream)
    app.capture(stream, lambda: kernel(memory, stream))
    assert kernel.destroy()
    app.finish()
    assert driver.cuMemFree(memory)[0]
    assert driver.cuDevicePrimaryCtxRelease(0)[0]
    driver.cuDevicePrimaryCtxRetain(0)
    words = ["queued", "queued", "queued", "a graph", "before its engine", "before its things"]
    for mistake, word in zip(card.take_mistakes(), words, strict=True):
        assert word in mistake


def test_a_call_needs_a_context(card):
    assert driver.cuMemAlloc(4)[0] == driver.CUresult.CUDA_ERROR_INVALID_CONTEXT
    assert card.take_mistakes() == ["no context is current"]
