"""What training minimises, and the optimizer that does it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mwr.networks.devices import mixed_precision
from mwr.networks.from_bundle import ridge_fit
from mwr.networks.modules import Regressors
from mwr.train.run_folder import Run
from mwr.train.triplets import Triplets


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
