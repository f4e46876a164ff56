"""Heads fitted on stored features, with every window equally often, against images of all ranks.

Triplets from one batch hardly train a rare window. Here a window's references are the mean features
of its two ranks, so each step can take any window.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mwr.data.lists.samples import Sample
from mwr.errors import MWRError
from mwr.method.task import Task
from mwr.networks.modules import RankMeans, Regressors
from mwr.networks.pairs import Encoded, positions, select_method, true_rho, walk_all
from mwr.train.inputs.sampling import epoch_order
from mwr.train.run_folder import Run
from mwr.train.schedule import lr_factor
from mwr.train.validation import errors

_WINDOWS_IN_A_STEP, _REFERENCES = 16, 4000
# A linear layer on thousands of features would otherwise learn its images by heart.
_NECK_DROPOUT, _NECK_DECAY = 0.5, 2.0
_LEAST_FOR_A_MEAN = 8
_GAINS = (1.0, 1.5, 2.0, 3.0)
"""A head that is unsure says a rho near 0, so its walk stalls, and never reaches the ends of a
short scale. The validation images choose one of these factors for its last layer.
"""
_LEAST_SETTLED = 0.8
"""With too great a factor a walk overshoots, and goes in a circle."""


@dataclass(frozen=True)
class Stored:
    samples: Sequence[Sample]
    outputs: list[Tensor]
    """For each encoder, its backbone's output for each sample."""


def mean_weights(task: Task, present: Tensor, ranks: Tensor) -> Tensor:
    """How much each image counts in the mean of each rank. A rare rank borrows from those near."""
    distances = (positions(task.scale, present)[:, None] - positions(task.scale, ranks)).abs()
    enough = distances.kthvalue(min(_LEAST_FOR_A_MEAN, len(ranks) // len(present)), 1, True).values
    return (-(distances / enough.clamp(min=0.4 * task.tau)).square() / 2).softmax(1)


class WindowFit:
    """`train` begins with each image once, and goes on with their copies."""

    def __init__(
        self, run: Run, model: Regressors, train: Stored, images: int, held: Stored, new_neck: bool
    ) -> None:
        self.task, self.settings, self.model = run.task, run.settings, model
        self.train, self.held = train, held
        self._references = slice(0, images, -(-images // _REFERENCES))
        self.ranks = train.outputs[0].new_tensor([s.rank for s in train.samples], dtype=torch.long)
        self.present = self.ranks.unique()
        self.spans = [self.task.windows(i, self.present.tolist()) for i in range(len(model.heads))]
        self.windows = [self.ranks.new_tensor(sorted(set(each))) for each in self.spans]
        torch.manual_seed(self.settings.seed)
        # What learns in front of the heads, and what it takes.
        self.neck: nn.Module = nn.Identity()
        with torch.no_grad():
            if new_neck:
                spread, self._centre = torch.std_mean(train.outputs[0][:images], 0)
                self._spread = spread + 0.01 * spread.mean() + 1e-12
                self.neck = nn.Linear(len(spread), model.encoders[0].width, device=spread.device)
            self.inputs, self.unseen = (self._prepared(each.outputs) for each in (train, held))
        weights = mean_weights(self.task, self.present, self.ranks[:images])
        self.mean_inputs = [weights @ each[:images] for each in self.inputs]
        self._gain, self._done = 1.0, 0
        groups = [
            {"params": list(part.parameters()), "peak": lr, "weight_decay": decay}
            for part, lr, decay in (
                (self.neck, self.settings.lr, _NECK_DECAY),
                (model.heads, self.settings.head_lr, self.settings.weight_decay),
            )
        ]
        self._optimizer = torch.optim.AdamW(groups, fused=True)

    def _prepared(self, outputs: list[Tensor]) -> list[Tensor]:
        if isinstance(self.neck, nn.Linear):
            return [(outputs[0] - self._centre).div_(self._spread)]
        return [e.top(each) for e, each in zip(self.model.encoders, outputs, strict=True)]

    def epoch(self, epochs: int, batch: int) -> dict[str, float]:
        """The next of so many."""
        settings, start, total = self.settings, time.perf_counter(), 0.0
        rng = np.random.default_rng([settings.seed, self._done])
        order = epoch_order(self.train.samples, settings.balance, settings.list_weights, rng)
        steps = self.ranks.new_tensor(order).tensor_split(max(1, len(order) // batch))
        self.model.heads.train()
        for step, rows in enumerate(steps):
            factor = lr_factor(settings.schedule, (self._done + (step + 0.5) / len(steps)) / epochs)
            for group in self._optimizer.param_groups:
                group["lr"] = group["peak"] * factor
            self._optimizer.zero_grad()
            loss = self._loss(rows)
            loss.backward()
            self._optimizer.step()
            total += loss.item()
        if not math.isfinite(total):
            raise MWRError("training diverged: start again with a lower --lr")
        self._done += 1
        return {"loss": total / len(steps), "seconds": round(time.perf_counter() - start, 1)}

    def _loss(self, rows: Tensor) -> Tensor:
        ranks, model, losses = self.ranks[rows], self.model, []
        dropout = _NECK_DROPOUT * isinstance(self.neck, nn.Linear)
        features = [self.neck(functional.dropout(each[rows], dropout)) for each in self.inputs]
        means = self._means()
        for index, (head, windows) in enumerate(zip(model.heads, self.windows, strict=True)):
            lower, upper = windows[torch.randperm(len(windows))[:_WINDOWS_IN_A_STEP]].unbind(1)
            encoder = model.encoder_of(index)
            as_lower = head.terms(means.at(encoder, lower.tolist()))[0]
            as_upper = head.terms(means.at(encoder, upper.tolist()))[1]
            logits = head.logit(head.terms(features[encoder])[2][:, None] + as_lower + as_upper)
            above = (1 + true_rho(self.task.scale, ranks[:, None], lower, upper)) / 2
            # Like the squared error it is least at the mean of rho, but it does not flatten out.
            losses.append(functional.binary_cross_entropy_with_logits(2 * logits, above))
        return torch.stack(losses).mean()

    def _means(self) -> RankMeans:
        return RankMeans(self.present, [self.neck(each) for each in self.mean_inputs])

    @torch.no_grad()
    def score(self) -> dict[str, float]:
        """On the validation images, with the gain that suits them best."""
        model, heads = self.model, self.model.heads.eval()
        some = self.train.samples[self._references]
        known = [Encoded(some, self.neck(each[self._references])) for each in self.inputs]
        unknown = [self.neck(each) for each in self.unseen]
        references = [known[model.encoder_of(i)] for i in range(len(heads))]
        shared = len(known) == 1
        pairs = select_method(self.task, heads, references, self.spans, shared, self._means())
        logits = [pairs.logits(i, h, unknown[model.encoder_of(i)]) for i, h in enumerate(heads)]
        tried: dict[float, dict[str, float]] = {}
        for gain in _GAINS:
            rhos = [(gain * each).tanh() for each in logits]
            walked = walk_all(pairs.method, known[0], unknown[0], rhos)
            if tried and walked.converged.mean() < _LEAST_SETTLED:
                break
            tried[gain] = errors(self.task, walked, self.held.samples)
        self._gain = min(tried, key=lambda gain: tried[gain]["mae"])
        return tried[self._gain]

    @torch.no_grad()
    def finish(self) -> Regressors:
        """The model, with what was learnt. Call `score` first."""
        self.model.means = self._means()
        for head in self.model.heads:
            head.last.weight *= self._gain
            head.last.bias *= self._gain
        if isinstance(self.neck, nn.Linear):
            weight = self.neck.weight / self._spread
            self.model.encoders[0].neck.load_state_dict(
                {"weight": weight, "bias": self.neck.bias - weight @ self._centre}
            )
        return self.model
