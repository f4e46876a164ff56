"""The fixtures for tests on the simulated GPU."""

import ctypes.util
import shutil
import sys
from contextlib import contextmanager

import pytest

from tests.simulated_gpu.card import Card
from tests.simulated_gpu.cuda_provider import plug_cuda_provider
from tests.simulated_gpu.real_pycuda import import_pycuda
from tests.simulated_gpu.tensorrt import tensorrt

_CARD = pytest.StashKey()


def pytest_addoption(parser):
    parser.addoption(
        "--simulate-gpu", action="store_true", help="Use the simulated GPU in place of a real one."
    )


def pytest_configure(config):
    # A process has one libcuda.so.1, so this comes before any library asks for it.
    if sys.platform == "linux" and shutil.which("cc"):
        wanted = config.getoption("--simulate-gpu") or not ctypes.util.find_library("cuda")
        config.stash[_CARD] = Card() if wanted else None


@pytest.fixture
def card(request, monkeypatch):
    card = request.config.stash.get(_CARD, None)
    if card is None:
        pytest.skip("needs Linux and a C compiler, and beside a real GPU --simulate-gpu")
    with plugged_in(card, monkeypatch):
        yield card


@contextmanager
def plugged_in(card, monkeypatch):
    """A machine with a GPU and every library for it. A mistake or a leak is a failure."""
    card.plug_in()
    card.provider = plug_cuda_provider(card, monkeypatch)
    card.tensorrt = tensorrt(card, "tensorrt", "11.0.0")
    card.rtx = tensorrt(card, "tensorrt_rtx", "1.6.1")
    monkeypatch.setitem(sys.modules, "tensorrt", card.tensorrt)
    monkeypatch.setitem(sys.modules, "tensorrt_rtx", card.rtx)
    yield
    verdict = card.take_mistakes(), card.held()
    card.unplug()
    assert verdict == ([], 0)


@pytest.fixture(scope="session")
def pycuda_modules():
    return import_pycuda()


@pytest.fixture
def pycuda(card, request, monkeypatch):
    """The real `pycuda.driver`. Its first use builds it, so mark the test as slow."""
    for name, module in request.getfixturevalue("pycuda_modules").items():
        monkeypatch.setitem(sys.modules, name, module)
    return sys.modules["pycuda.driver"]


@pytest.fixture(params=["cuda-bindings", pytest.param("pycuda", marks=pytest.mark.slow)])
def layer(card, request):
    if request.param == "pycuda":
        request.getfixturevalue("pycuda")
    return request.param


@pytest.fixture
def app(card):
    """The host app's own hold on the GPU, with its context current on this thread."""
    from mwr.runtime.backends.cuda.bindings_layer import Bindings

    cuda = Bindings(0)
    with cuda.current():
        yield cuda
        card.fail("")
        cuda.finish()
        cuda.free()
    cuda.close()
