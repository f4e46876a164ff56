"""Where PyTorch runs, and in which precision."""

import os
import re

import torch
from torch import nn

from mwr.errors import BackendError, InputError


def torch_device(device: str) -> torch.device:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise InputError(f"the device is auto, cpu, cuda or cuda:N, not '{device}'")
    if device == "cpu" or (device == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    index = int(device.partition(":")[2] or os.environ.get("LOCAL_RANK", "0"))
    if index >= torch.cuda.device_count():
        raise BackendError(f"PyTorch finds no CUDA GPU {index} here: use --device cpu")
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def fast_dtype(device: torch.device, network: nn.Module) -> torch.dtype:
    """The type for mixed precision, or float32 where nothing trains this network faster."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    # On a CPU the gradient of a depthwise convolution is far slower in bfloat16.
    if any(isinstance(m, nn.Conv2d) and 1 < m.groups == m.in_channels for m in network.modules()):
        return torch.float32
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def mixed_precision(network: nn.Module) -> torch.autocast:
    device = next(network.buffers()).device
    dtype = fast_dtype(device, network)
    enabled = dtype != torch.float32
    return torch.autocast(device.type, dtype if enabled else None, enabled=enabled)
