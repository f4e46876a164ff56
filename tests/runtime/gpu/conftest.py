import sys
from types import SimpleNamespace

import pytest

from tests.runtime.gpu import libraries
from tests.runtime.gpu.card import Card, plug_bindings, pycuda_driver


@pytest.fixture
def card(monkeypatch):
    """A machine with a GPU and every library for it."""
    card = Card()
    plug_bindings(card, pytest.importorskip("cuda.bindings.driver"), monkeypatch)
    libraries.plug_cuda_provider(card, monkeypatch)
    for name, module in {
        "tensorrt": libraries.tensorrt(card, "tensorrt", "11.0.0"),
        "tensorrt_rtx": libraries.tensorrt(card, "tensorrt_rtx", "1.6.1"),
        "pycuda": SimpleNamespace(VERSION_TEXT="2026.1"),
        "pycuda.driver": pycuda_driver(card),
    }.items():
        monkeypatch.setitem(sys.modules, name, module)
    return card
