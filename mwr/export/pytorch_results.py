"""What PyTorch gives for a few references, by the paper's own loop. A bundle is held to it."""

from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mwr.data.labels import prepared
from mwr.data.subsets import spread
from mwr.export.verification import IMAGES, Expected, table_rows
from mwr.export.writer import Writer
from mwr.method.regressors import ALL
from mwr.method.walk import walk
from mwr.networks.pairs import nearest_mean
from mwr.progress import progress


@torch.no_grad()
def pytorch_results(writer: Writer) -> Expected:
    method, model, references = writer.method, writer.source.model, writer.source.references[0]
    images = prepared(spread(references, IMAGES), writer.preprocessing)
    known, pairs = torch.from_numpy(writer.features.references[0]), writer.pairs.ends

    @cache
    def features(encoder: int, row: int) -> Tensor:
        found: Tensor = model.encoders[encoder](torch.from_numpy(images[row : row + 1]))[0]
        return found

    def estimate(row: int, index: int, window: int | slice = ALL) -> Any:
        lower, upper = (side[window].cpu() for side in pairs[index])
        own = features(model.encoder_of(index), row).expand_as(lower)
        return method.estimate(index, model.heads[index](lower, upper, own).numpy(), window)

    ranks, found = torch.tensor([sample.rank for sample in references]), []
    for row in progress(range(len(images)), "ranks in PyTorch"):
        start = nearest_mean(features(0, row), known, ranks, method.neighbours)
        found.append(walk(method, start, partial(estimate, row)).ranks[-1])
    rows = table_rows(len(images))
    tables = {n: np.array([estimate(row, n) for row in rows]) for n in range(len(pairs))}
    return Expected(images, writer.source.task.units.rank(np.array(found)), tables)
