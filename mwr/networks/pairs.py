"""What each window compares an image with: a pair of references that the paper's gamma picks (its
section 3.5), or the mean features of its two ranks.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mwr.data.lists.samples import Sample
from mwr.method.batch_walk import BatchWalk, Stages
from mwr.method.regressors import Method, Reference, Regressor, Window
from mwr.method.task import Task, regressor_name
from mwr.method.windows import Scale, Span
from mwr.networks.modules import Head, RankMeans
from mwr.networks.options import Selection
from mwr.progress import progress

# Rows of the head that run at once. This bounds memory, and keeps a CPU's work in its cache.
_ROWS_ON_CPU, _ROWS_ON_GPU = 512, 1 << 17
# A sampled search scores all its pairs on this many images, and then a quarter of them on four
# times as many, and so on.
_FIRST_SCORERS, _CUT = 16, 4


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

    def reference(self, at: Tensor) -> Reference:
        sample = self.samples[int(at)]
        return Reference(sample.row, sample.name, int(at))


@dataclass(frozen=True)
class Pairs:
    method: Method
    ends: list[tuple[Tensor, Tensor]]
    """For each regressor, the features at the lower end of each window, and at the upper."""

    @torch.no_grad()
    def terms(self, index: int, head: Head) -> Tensor:
        """The part of the head's first layer that is constant for each window."""
        lower, upper = (each.to(head.first.weight.device) for each in self.ends[index])
        return head.terms(lower)[0] + head.terms(upper)[1]

    @torch.no_grad()
    def logits(self, index: int, head: Head, features: Tensor) -> Tensor:
        """Rho before its tanh, for each image and each window."""
        constant, inputs = self.terms(index, head), head.terms(features)[2]
        return torch.cat([head.logit(part[:, None] + constant) for part in inputs.split(16)])


@torch.no_grad()
def select_pairs(
    task: Task, index: int, head: Head, references: Encoded, windows: Sequence[Span], how: Selection
) -> tuple[Window, ...]:
    ranks, terms = references.ranks, head.terms(references.features)
    low, high = task.spans[index]

    chosen: list[Window] = []
    for lower, upper in progress(windows, f"pairs of {regressor_name(index)}"):
        rng = np.random.default_rng([how.seed, index, len(chosen)])
        lowers, uppers = (ranks == lower).nonzero()[:, 0], (ranks == upper).nonzero()[:, 0]
        near = (ranks >= lower - task.alpha) & (ranks <= upper + task.alpha)
        within = near & (ranks >= low - task.alpha) & (ranks <= high + task.alpha)
        scorers = (within if within.any() else near).nonzero()[:, 0]
        count = len(lowers) * len(uppers)
        most = 1 if how.gamma == "random" else how.candidates
        picks, used = np.arange(count), len(scorers)
        if count > most:
            used = _FIRST_SCORERS
            picks = rng.choice(count, most, replace=False)
            scorers = scorers[rng.permutation(len(scorers))[: how.scorers]]
        pairs = torch.stack([lowers[picks // len(uppers)], uppers[picks % len(uppers)]], dim=1)
        truth = true_rho(task.scale, ranks[scorers], ranks[lowers[0]], ranks[uppers[0]])
        power = 2 if task.pair_error == "squared" else 1
        while True:
            gammas = _gammas(head, terms, pairs, scorers[:used], truth[:used], power)
            order = gammas.argsort(descending=how.gamma == "greatest", stable=True)
            if used >= len(scorers):
                break
            pairs, used = pairs[order[: max(_CUT, len(pairs) // _CUT)]], used * _CUT
        first, second = map(references.reference, pairs[order[0]])
        chosen.append(Window(lower, upper, first, second, float(gammas[order[0]])))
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


def _nearest_to_means(
    references: Encoded, windows: Sequence[Span], means: dict[int, Tensor]
) -> tuple[Window, ...]:
    ranks, nearest = references.ranks, {}
    for rank, mean in means.items():
        (rows,) = ((ranks - rank).abs() == (ranks - rank).abs().min()).nonzero(as_tuple=True)
        nearest[rank] = references.reference(
            rows[(references.features[rows] - mean).norm(dim=1).argmin()]
        )
    return tuple(Window(low, high, nearest[low], nearest[high], None) for low, high in windows)


def select_method(
    task: Task,
    heads: Sequence[Head],
    references: Sequence[Encoded],
    spans: Sequence[Sequence[Span]],
    shared: bool,
    how: Selection | RankMeans,
) -> Pairs:
    """Choose every pair. `spans` has, for each regressor, the window of each of its estimates."""
    regressors, ends = [], []
    for index, (head, own, at) in enumerate(zip(heads, references, spans, strict=True)):
        distinct, encoder = sorted(set(at)), 0 if shared else index
        if isinstance(how, RankMeans):
            used = sorted({rank for window in distinct for rank in window})
            means = dict(zip(used, how.at(encoder, used).to(own.features.device), strict=True))
            windows = _nearest_to_means(own, distinct, means)
            lower, upper = (torch.stack([means[each[end]] for each in distinct]) for end in (0, 1))
        else:
            windows = select_pairs(task, index, head, own, distinct, how)
            lower = own.features[[window.lower_reference.index for window in windows]]
            upper = own.features[[window.upper_reference.index for window in windows]]
        columns = tuple(distinct.index(window) for window in at)
        regressors.append(
            Regressor(regressor_name(index), encoder, task.spans[index], windows, columns)
        )
        ends.append((lower, upper))
    neighbours = min(task.neighbours, len(references[0].samples))
    limits = task.global_steps, task.local_steps, task.average_circles
    return Pairs(Method(tuple(regressors), task.scale, task.rank_step, neighbours, *limits), ends)


def walk_all(method: Method, known: Encoded, features: Tensor, rhos: Sequence[Tensor]) -> BatchWalk:
    """The finished walks of images with those global features, given each regressor's rho."""
    nearest = torch.cdist(features, known.features).topk(method.neighbours, largest=False).indices
    walked = BatchWalk(Stages(method), known.ranks[nearest].double().mean(1).cpu().numpy())
    for index, rho in enumerate(rhos):
        walked.add(index, slice(None), method.estimate(index, rho.cpu().numpy()))
    walked.advance()
    return walked


def nearest_mean(features: Tensor, references: Tensor, ranks: Tensor, count: int) -> float:
    nearest = (references - features).square().sum(1).topk(count, largest=False).indices
    return float(ranks[nearest].double().mean())
