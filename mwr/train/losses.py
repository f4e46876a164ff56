"""What training minimises, on triplets formed inside a batch, and the optimizer that does it."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mwr.method.task import Task
from mwr.networks.devices import mixed_precision
from mwr.networks.from_bundle import ridge_fit
from mwr.networks.modules import Head, Regressors
from mwr.networks.pairs import positions, true_rho
from mwr.train.run_folder import Run

# A batch seldom holds both ends of a rare window, so pairs of nearly its width count too.
_WIDTH_TOLERANCE = 0.25
# Inputs more than alpha outside the window only teach the sign of rho.
_FAR_WEIGHT = 0.1


class Objective(nn.Module):
    """The loss of one encoder and the heads on it."""

    def __init__(
        self, run: Run, model: Regressors, trained: Sequence[int], ranks: list[int]
    ) -> None:
        super().__init__()
        self.settings = run.settings
        self.encoder = model.encoders[model.encoder_of(trained[0])]
        self.heads: Any = nn.ModuleList(model.heads[index] for index in trained)
        self.triplets = [Triplets(run.task, i, ranks, run.settings.wide_pairs) for i in trained]
        # A plain regression head orders the features by rank long before the triplets would.
        self.plain = nn.Linear(self.encoder.width, 1)
        self.centre, self.spread = float(np.mean(ranks)), float(np.std(ranks))
        if not self.settings.lr:
            self.encoder.requires_grad_(False)

    @torch.no_grad()
    def fit_plain(self, features: Tensor, ranks: Tensor) -> None:
        """For an encoder that is trained already, which a random head would pull apart."""
        weights, bias = ridge_fit(features, ((ranks - self.centre) / self.spread)[:, None])
        self.plain.load_state_dict({"weight": weights.T, "bias": bias})

    def regress(self, features: Tensor) -> Tensor:
        estimates: Tensor = self.plain(features.float())[:, 0] * self.spread + self.centre
        return estimates

    def forward(self, images: Tensor, ranks: Tensor) -> Tensor:
        if not self.settings.lr:
            self.encoder.eval()  # Its batch norms must stand still too.
        with mixed_precision(self.encoder):
            features = self.encoder(images)
            losses = [
                triplets.loss(head, features, ranks, self.settings.triplets)
                for head, triplets in zip(self.heads, self.triplets, strict=True)
            ]
        estimates = self.regress(features)
        plain = (estimates - ranks).abs().mean() / self.spread
        loss = torch.stack(losses).mean() + self.settings.auxiliary * plain
        if self.settings.consistency:
            # The loop has put two views of each image side by side. An odd one is left out.
            apart = estimates[1::2] - estimates[:-1:2]
            loss = loss + self.settings.consistency * apart.abs().mean() / self.spread
        return loss

    def optimizer(self) -> torch.optim.Optimizer:
        settings = self.settings
        groups = [
            {
                "params": [p for p in part.parameters() if (p.ndim > 1) == decays],
                "lr": lr,
                "peak": lr,
                "weight_decay": settings.weight_decay if decays else 0.0,
            }
            for part, lr in (
                (self.encoder, settings.lr),
                (self.plain, settings.lr or settings.head_lr),
                (self.heads, settings.head_lr),
            )
            for decays in (True, False)
        ]
        return torch.optim.AdamW(groups, fused=True)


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
