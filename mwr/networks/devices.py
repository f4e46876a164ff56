"""Where PyTorch runs, and in which precision."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from mwr.errors import BackendError
from mwr.machine import usable_cores


def torch_device(device: str) -> torch.device:
    # PyTorch's own count ignores a container's quota.
    torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))
    if device == "cpu" or (device == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    index = int(device.partition(":")[2] or os.environ.get("LOCAL_RANK", "0"))
    if index >= torch.cuda.device_count():
        raise BackendError(f"PyTorch finds no CUDA GPU {index} here: use --device cpu")
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


@contextmanager
def true_fp32() -> Iterator[None]:
    """Without TF32, in which a GPU rounds the inputs of FP32 convolutions to ten bits."""
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def fast_dtype(device: torch.device) -> torch.dtype:
    """The type for mixed precision, or float32 where nothing trains faster."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


class _DepthwiseInFloat32(TorchFunctionMode):
    """On a CPU the gradient of a depthwise convolution is far slower in bfloat16."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not torch.conv2d or len(args) < 2 or args[1].shape[1] > 1:
            return func(*args, **kwargs or {})
        with torch.autocast("cpu", enabled=False):
            return func(args[0].float(), *args[1:], **kwargs or {}).bfloat16()


@contextmanager
def mixed_precision(network: nn.Module) -> Iterator[None]:
    device = next(network.buffers()).device
    dtype = fast_dtype(device)
    enabled = dtype != torch.float32
    learning_on_cpu = enabled and device.type == "cpu" and torch.is_grad_enabled()
    with (
        torch.autocast(device.type, dtype if enabled else None, enabled=enabled),
        _DepthwiseInFloat32() if learning_on_cpu else nullcontext(),
    ):
        yield
