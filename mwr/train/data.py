"""Images for PyTorch: the validation split, augmentation and batches."""

import io
import os
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from PIL import Image, ImageEnhance, ImageFilter
from torch import Tensor

from mwr.errors import InputError
from mwr.files import checksum
from mwr.images import Pixels
from mwr.labels import Sample
from mwr.preprocessing import Preprocessing
from mwr.progress import progress


def split(samples: Sequence[Sample], share: float) -> tuple[list[Sample], list[Sample]]:
    """Training and validation samples, parted by a hash of each file.

    Copies of a file then share a side, and a file keeps its side in every list and run.
    Each rank keeps a training image.
    """
    draws = [int(checksum(sample.path)[:8], 16) / 16**8 for sample in samples]
    last: dict[int, float] = {}
    for sample, draw in zip(samples, draws, strict=True):
        last[sample.rank] = max(draw, last.get(sample.rank, 0.0))
    free = set(draws) - set(last.values())
    if not free:
        raise InputError(
            f"{len(samples)} images are too few to hold any out for validation: "
            "give some rank at least two different images"
        )
    held = {draw for draw in free if draw < share} or {min(free)}
    sides = [draw in held for draw in draws]
    return (
        [sample for sample, out in zip(samples, sides, strict=True) if not out],
        [sample for sample, out in zip(samples, sides, strict=True) if out],
    )


def thin(samples: Sequence[Sample], most: int | None, seed: int = 0) -> list[Sample]:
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


def augment(
    image: Image.Image, preprocessing: Preprocessing, kind: str, rng: np.random.Generator
) -> Pixels:
    if kind == "photo":
        image = _as_another_photo(image, preprocessing, rng)
    elif kind == "paper":
        image = preprocessing.crop(image, preprocessing.box(image, rng.random(), rng.random()))
    else:
        image = preprocessing.crop(image, preprocessing.box(image))
    if kind != "none" and rng.random() < 0.5:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    return np.array(image)


def _as_another_photo(
    image: Image.Image, preprocessing: Preprocessing, rng: np.random.Generator
) -> Image.Image:
    """The same subject under another framing, light and camera."""
    box = preprocessing.box(image, rng.random(), rng.random(), zoom=rng.uniform(0.94, 1.15))
    image = preprocessing.crop(image, box)
    if rng.random() < 0.4:
        image = image.rotate(rng.uniform(-10, 10), Image.Resampling.BICUBIC)
    image = ImageEnhance.Color(image).enhance(0 if rng.random() < 0.2 else rng.uniform(0.6, 1.3))
    for change in (ImageEnhance.Brightness, ImageEnhance.Contrast):
        image = change(image).enhance(rng.uniform(0.75, 1.25))
    if rng.random() < 0.1:
        image = image.filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 1.0) * image.width / 112))
    if rng.random() < 0.1:
        saved = io.BytesIO()
        image.save(saved, "JPEG", quality=int(rng.integers(40, 90)))
        image = Image.open(saved).convert("RGB")
    if rng.random() < 0.3:
        width, height = (rng.uniform(0.15, 0.4, 2) * image.width).astype(int)
        x, y = rng.integers(image.width - width), rng.integers(image.height - height)
        image.paste((128, 128, 128), (int(x), int(y), int(x + width), int(y + height)))
    return image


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
        return augment(sample.load(), self.preprocessing, self.kind, rng), sample.rank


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
    on_gpu = device.type == "cuda"
    loader = torch.utils.data.DataLoader(
        _Images(samples, preprocessing, augmentation, seed),
        batch_size=size,
        # On a CPU the network has use for every core.
        num_workers=min(12, os.cpu_count() or 1) if on_gpu else 0,
        pin_memory=on_gpu,
    )
    for images, ranks in progress(loader, what):
        yield images.to(device, non_blocking=True), ranks.to(device)


def check_images(samples: Sequence[Sample]) -> list[int]:
    """Decode every image now, so that none stops the work later. Returns their shorter sides."""
    return [min(sample.load().size) for sample in progress(samples, "checking images")]
