"""A label list's images as batches of tensors, and their features."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from mwr.data.images.loading import Pixels
from mwr.data.images.preprocessing import Preprocessing
from mwr.data.lists.samples import Sample
from mwr.machine import usable_cores
from mwr.progress import progress

Augment = Callable[[Image.Image, int], Pixels]
"""From an image and its place among the samples to the encoder's input."""


@dataclass
class _Images(torch.utils.data.Dataset[Pixels]):
    samples: Sequence[Sample]
    preprocessing: Preprocessing
    augment: Augment | None

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> Pixels:
        image = self.samples[index].load(self.preprocessing)
        return self.augment(image, index) if self.augment else self.preprocessing(image)


def batches(
    samples: Sequence[Sample],
    preprocessing: Preprocessing,
    size: int,
    device: torch.device,
    what: str = "encoding",
    augment: Augment | None = None,
) -> Iterable[Tensor]:
    """The images on the device, in the order given."""
    loader = torch.utils.data.DataLoader(
        _Images(samples, preprocessing, augment),
        batch_size=size,
        num_workers=loading_workers(device),
        # A worker would send tensors through shared memory, of which Docker gives only 64 MB.
        collate_fn=np.array,
    )
    return (torch.from_numpy(images).to(device) for images in progress(loader, what))


def loading_workers(device: torch.device) -> int:
    """This process's share of the cores. On a CPU the network has use for them all."""
    processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return min(12, usable_cores() // processes) if device.type == "cuda" else 0
