import pytest
import torch
from torch import nn

from mwr.networks.devices import mixed_precision


@pytest.mark.parametrize(
    ("has_bfloat16", "groups", "in_float32"),
    [(True, 1, False), (True, 2, False), (True, 8, True), (False, 1, True)],
)
def test_a_cpu_trains_depthwise_layers_in_float32(monkeypatch, has_bfloat16, groups, in_float32):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_bfloat16)
    torch.manual_seed(0)
    layer = nn.Conv2d(8, 8, 3, groups=groups)
    with mixed_precision(nn.Sequential(layer, nn.BatchNorm2d(8))):
        layer(torch.randn(2, 8, 9, 9)).float().sum().backward()
    gradient = layer.weight.grad
    assert torch.equal(gradient, gradient.bfloat16().float()) != in_float32
