"""Triplets formed inside a batch, so that one encoder pass an image feeds thousands of them."""

from collections.abc import Iterable

import torch
from torch import Tensor

from mwr.method.task import Task
from mwr.networks.modules import Head
from mwr.networks.pairs import positions, true_rho

# A batch seldom holds both ends of a rare window, so pairs of nearly its width count too.
_WIDTH_TOLERANCE = 0.25
# Inputs more than alpha outside the window only teach the sign of rho.
_FAR_WEIGHT = 0.1


class Triplets:
    """Draws one regressor's (lower reference, upper reference, input) triplets from batches."""

    def __init__(self, task: Task, regressor: int, ranks: Iterable[int], wide: bool) -> None:
        present = set(ranks)
        self.task, self.reach = task, task.reach(regressor, present)
        place = positions(task.scale, torch.arange(task.ranks[0], task.ranks[1] + 1))
        self.pairs = torch.zeros(len(place), len(place), dtype=torch.bool)
        for lower, upper in set(task.windows(regressor, present)):
            low, high = place[lower - task.ranks[0]], place[upper - task.ranks[0]]
            slack = _WIDTH_TOLERANCE * (high - low)
            from_low, from_high = place[:, None] - low, place[None, :] - high
            near = (from_low.abs() < slack) & (from_high.abs() < slack)
            self.pairs |= near & ((from_high - from_low).abs() < slack)
        if wide:
            self.pairs |= place[None, :] - place[:, None] >= 2 * task.tau - 1e-6

    def draw(self, ranks: Tensor, most: int) -> tuple[Tensor, Tensor, Tensor]:
        """Indices into the batch. They can be empty."""
        self.pairs = self.pairs.to(ranks.device)
        inside = (ranks >= self.reach[0]) & (ranks <= self.reach[1])
        index = ranks - self.task.ranks[0]
        usable = self.pairs[index[:, None], index[None, :]] & inside[:, None] & inside[None, :]
        pairs = usable.nonzero()
        lower, upper = pairs[torch.randperm(len(pairs), device=ranks.device)[:most]].unbind(1)
        alpha = self.task.alpha
        near = (ranks >= ranks[lower, None] - alpha) & (ranks <= ranks[upper, None] + alpha)
        weights = (torch.where(near, 1.0, _FAR_WEIGHT) * inside).flatten()
        count = min(most, int(weights.count_nonzero()))
        chosen = torch.multinomial(weights, count) if count else lower[:0]
        pair = chosen // len(ranks)
        return lower[pair], upper[pair], chosen % len(ranks)

    def loss(self, head: Head, features: Tensor, ranks: Tensor, most: int) -> Tensor:
        """The mean squared error of rho. With no triplet it is a zero that still has gradients."""
        lower, upper, own = self.draw(ranks, most)
        rows = zip(head.terms(features), (lower, upper, own), strict=True)
        rho = head.finish(sum(terms.float().index_select(0, at) for terms, at in rows))  # type: ignore[arg-type]
        truth = true_rho(self.task.scale, ranks[own], ranks[lower], ranks[upper])
        return (rho.float() - truth).square().sum() / max(1, len(own))
