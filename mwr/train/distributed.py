"""Training in several processes, as torchrun starts them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from mwr.networks.devices import torch_device

# The first process aligns faces and validates alone, which can take hours. PyTorch's own limit on
# a wait is 10 or 30 minutes. A process that dies needs no limit: torchrun then stops the others.
_LONGEST_WAIT = timedelta(days=7)


@dataclass(frozen=True)
class DistributedContext:
    """This process among the others."""

    device: torch.device
    index: int = 0
    size: int = 1
    waiting_group: Any = None

    @property
    def leads(self) -> bool:
        return self.index == 0

    def wait(self) -> None:
        """Until every process has come this far."""
        if self.size > 1:
            dist.barrier(self.waiting_group)


@contextmanager
def join_processes(device: str) -> Iterator[DistributedContext]:
    place = torch_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield DistributedContext(place)
        return
    dist.init_process_group("nccl" if place.type == "cuda" else "gloo")
    try:
        group = dist.new_group(backend="gloo", timeout=_LONGEST_WAIT)
        yield DistributedContext(place, dist.get_rank(), dist.get_world_size(), group)
    finally:
        dist.destroy_process_group()
