"""Reference selection: one pair for each window, by the paper's gamma (its section 3.5)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mwr.data.labels import Sample
from mwr.method.regressors import Method, Reference, Regressor, Window
from mwr.method.task import Task, regressor_name
from mwr.method.windows import Scale, Span
from mwr.networks.modules import Head
from mwr.networks.options import Selection
from mwr.progress import progress

# Rows of the head that run at once. This bounds memory, and keeps a CPU's work in its cache.
_ROWS_ON_CPU, _ROWS_ON_GPU = 2048, 1 << 17


def positions(scale: Scale, ranks: Tensor) -> Tensor:
    return (ranks + scale.offset).float().log() if scale.geometric else ranks.float()


def true_rho(scale: Scale, ranks: Tensor, lower: Tensor, upper: Tensor) -> Tensor:
    """The paper's equation 1, clamped outside the window."""
    x, low, high = (positions(scale, each) for each in (ranks, lower, upper))
    return ((2 * x - low - high) / (high - low)).clamp(-1, 1)


@dataclass(frozen=True)
class Encoded:
    """References, and their features under one regressor's encoder."""

    samples: Sequence[Sample]
    features: Tensor

    @property
    def ranks(self) -> Tensor:
        return torch.tensor([sample.rank for sample in self.samples], device=self.features.device)


@torch.no_grad()
def select_pairs(
    task: Task, index: int, head: Head, references: Encoded, windows: Sequence[Span], how: Selection
) -> tuple[Window, ...]:
    ranks, terms = references.ranks, head.terms(references.features)
    low, high = task.spans[index]

    def reference(at: Tensor) -> Reference:
        sample = references.samples[int(at)]
        return Reference(sample.row, sample.name, int(at))

    chosen: list[Window] = []
    for lower, upper in progress(windows, f"pairs of {regressor_name(index)}"):
        rng = np.random.default_rng([how.seed, index, len(chosen)])
        lowers, uppers = (ranks == lower).nonzero()[:, 0], (ranks == upper).nonzero()[:, 0]
        near = (ranks >= lower - task.alpha) & (ranks <= upper + task.alpha)
        within = near & (ranks >= low - task.alpha) & (ranks <= high + task.alpha)
        scorers = (within if within.any() else near).nonzero()[:, 0]
        count = len(lowers) * len(uppers)
        most = 1 if how.gamma == "random" else how.candidates
        picks = np.arange(count)
        if count > most:
            picks = rng.choice(count, most, replace=False)
            scorers = scorers[rng.permutation(len(scorers))[: how.scorers]]
        pairs = torch.stack([lowers[picks // len(uppers)], uppers[picks % len(uppers)]], dim=1)
        truth = true_rho(task.scale, ranks[scorers], ranks[lowers[0]], ranks[uppers[0]])
        power = 2 if task.pair_error == "squared" else 1
        gammas = _gammas(head, terms, pairs, scorers, truth, power)
        best = gammas.argmax() if how.gamma == "greatest" else gammas.argmin()
        first, second = pairs[best]
        chosen.append(
            Window(lower, upper, reference(first), reference(second), float(gammas[best]))
        )
    return tuple(chosen)


def _gammas(
    head: Head, terms: Sequence[Tensor], pairs: Tensor, scorers: Tensor, truth: Tensor, power: int
) -> Tensor:
    as_lower, as_upper, as_input = terms
    rows = _ROWS_ON_GPU if truth.is_cuda else _ROWS_ON_CPU
    totals = torch.zeros(len(pairs), device=truth.device)
    for some, wanted in zip(scorers.split(rows), truth.split(rows), strict=True):
        inputs, at_once = as_input[some], rows // len(some)
        for part, total in zip(pairs.split(at_once), totals.split(at_once), strict=True):
            rho = head.finish((as_lower[part[:, 0]] + as_upper[part[:, 1]])[:, None] + inputs)
            total += (rho - wanted).abs().pow(power).sum(1)
    return totals / len(scorers)


def select_method(
    task: Task,
    heads: Sequence[Head],
    references: Sequence[Encoded],
    spans: Sequence[Sequence[Span]],
    shared: bool,
    how: Selection,
) -> Method:
    """Choose every pair. `spans` has, for each regressor, the window of each of its estimates."""
    regressors = []
    for index, (head, own, at) in enumerate(zip(heads, references, spans, strict=True)):
        distinct = sorted(set(at))
        windows = select_pairs(task, index, head, own, distinct, how)
        columns = tuple(distinct.index(window) for window in at)
        name, encoder = regressor_name(index), 0 if shared else index
        regressors.append(Regressor(name, encoder, task.spans[index], windows, columns))
    neighbours = min(task.neighbours, len(references[0].samples))
    limits = task.global_steps, task.local_steps, task.average_circles
    return Method(tuple(regressors), task.scale, task.rank_step, neighbours, *limits)


def pair_features(regressor: Regressor, features: Tensor) -> tuple[Tensor, Tensor]:
    """The features of each window's lower reference, and of its upper one."""
    return (
        features[[window.lower_reference.index for window in regressor.windows]],
        features[[window.upper_reference.index for window in regressor.windows]],
    )


@torch.no_grad()
def window_terms(head: Head, regressor: Regressor, features: Tensor) -> Tensor:
    """The part of the head's first layer that is constant for each window."""
    lower, upper = pair_features(regressor, features)
    return head.terms(lower)[0] + head.terms(upper)[1]


def nearest_mean(features: Tensor, references: Tensor, ranks: Tensor, count: int) -> float:
    nearest = (references - features).square().sum(1).topk(count, largest=False).indices
    return float(ranks[nearest].double().mean())
