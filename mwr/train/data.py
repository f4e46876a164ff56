"""Images for PyTorch: each epoch's order, and batches."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mwr.data.images import Pixels
from mwr.data.labels import Sample
from mwr.data.preprocessing import Preprocessing
from mwr.errors import InputError
from mwr.progress import progress
from mwr.runtime.machine import usable_cores
from mwr.train.augmentation import augment

# Balancing counts no rank as rarer than the average one by more than this factor.
_RAREST = 3


def stratified_sample(samples: Sequence[Sample], most: int | None, seed: int = 0) -> list[Sample]:
    """A seeded sample that keeps every rank, and otherwise the ranks' proportions."""
    if most is None or len(samples) <= most:
        return list(samples)
    counts = Counter(sample.rank for sample in samples)
    if most < len(counts):
        raise InputError(f"{most} references are too few for {len(counts)} ranks: each needs one")
    seen: Counter[int] = Counter()
    turn = {}
    for index in np.random.default_rng(seed).permutation(len(samples)):
        rank = samples[index].rank
        turn[index] = seen[rank] / counts[rank]
        seen[rank] += 1
    return [samples[index] for index in sorted(sorted(turn, key=turn.__getitem__)[:most])]


def epoch_order(
    samples: Sequence[Sample],
    balance: float,
    list_weights: Sequence[float] | None,
    rng: np.random.Generator,
) -> NDArray[np.intp]:
    """Shuffled indices for one epoch, in which each image comes once unless that is changed.

    Toward a balance of 1, images of rare ranks repeat and those of common ranks sit out, until
    every rank has an equal share. `list_weights` set each list's share of the epoch in that way.
    """
    order = rng.permutation(len(samples))
    if not balance and not list_weights:
        return order
    ranks, sources = np.array([(each.rank, each.source) for each in samples])[order].T
    weights = np.empty(len(order))
    for source in np.unique(sources):
        own = sources == source
        _, which, counts = np.unique(ranks[own], return_inverse=True, return_counts=True)
        # A rank with a handful of images would otherwise have them learnt by heart.
        evened = counts[which].clip(own.sum() / len(counts) / _RAREST) ** -balance
        weights[own] = evened / evened.sum() * (list_weights[source] if list_weights else own.sum())
    # Evenly spaced draws repeat no image more often than its weight asks.
    draws = (np.arange(len(order)) + rng.random()) / len(order)
    return rng.permutation(order[np.searchsorted(weights.cumsum() / weights.sum(), draws)])


class _Images(torch.utils.data.Dataset[tuple[Pixels, int]]):
    def __init__(
        self,
        samples: Sequence[Sample],
        preprocessing: Preprocessing,
        kind: str,
        seed: Sequence[int],
    ) -> None:
        self.samples, self.preprocessing, self.kind, self.seed = samples, preprocessing, kind, seed

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Pixels, int]:
        sample, rng = self.samples[index], np.random.default_rng([*self.seed, index])
        image = sample.load(self.preprocessing.bits)
        return augment(image, self.preprocessing, self.kind, rng), sample.rank


def batches(
    samples: Sequence[Sample],
    preprocessing: Preprocessing,
    size: int,
    device: torch.device,
    what: str,
    augmentation: str = "none",
    seed: Sequence[int] = (),
) -> Iterable[tuple[Tensor, Tensor]]:
    """Batches of (images, ranks) on the device, in the order given."""
    loader = torch.utils.data.DataLoader(
        _Images(samples, preprocessing, augmentation, seed),
        batch_size=size,
        num_workers=loading_workers(device),
        collate_fn=_as_arrays,
    )
    for images, ranks in progress(loader, what):
        yield torch.from_numpy(images).to(device), torch.from_numpy(ranks).to(device)


def loading_workers(device: torch.device) -> int:
    """This process's share of the cores. On a CPU the network has use for them all."""
    processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return min(12, usable_cores() // processes) if device.type == "cuda" else 0


def _as_arrays(items: list[tuple[Pixels, int]]) -> tuple[Pixels, NDArray[np.int64]]:
    """A worker would send tensors through shared memory, of which Docker gives only 64 MB."""
    images, ranks = zip(*items, strict=True)
    return np.stack(images), np.array(ranks, np.int64)


def check_images(samples: Sequence[Sample], bits: int | None) -> list[int]:
    """Decode every image now, so that none stops the work later. Returns their shorter sides."""
    return [min(sample.load(bits).size) for sample in progress(samples, "checking images")]
