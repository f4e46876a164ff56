"""Scoring regressors on held-out images with the whole method, as a bundle would."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mwr.data.images.preprocessing import Preprocessing
from mwr.data.lists.samples import Sample
from mwr.data.lists.subsets import stratified_sample
from mwr.method.batch_walk import BatchWalk
from mwr.method.task import Task
from mwr.networks.devices import mixed_precision
from mwr.networks.modules import Regressors, encode
from mwr.networks.options import Selection
from mwr.networks.pairs import Encoded, select_method, walk_all

# Scoring runs after every epoch, so it takes fewer references and pairs than an export does.
_REFERENCES = 1200
_SEARCH = Selection(candidates=8, scorers=256)


def errors(task: Task, walked: BatchWalk, held: Sequence[Sample]) -> dict[str, float]:
    """The MAE of the first guess and of each stage."""
    found = task.units.rank(np.stack([walked.initial_rank, walked.global_rank, walked.rank]))
    means = np.abs(found - [sample.label for sample in held]).mean(1).tolist()
    return dict(zip(("initial_mae", "global_mae", "mae"), means, strict=True))


class Validator:
    """Keeps the features of encoders that are not in training."""

    def __init__(
        self,
        task: Task,
        preprocessing: Preprocessing,
        train: Sequence[Sample],
        held: Sequence[Sample],
    ) -> None:
        self.task, self.preprocessing, self.held = task, preprocessing, held
        self.references = stratified_sample(train, _REFERENCES)
        self.features: dict[int, tuple[Tensor, ...]] = {}

    @torch.no_grad()
    def score(self, model: Regressors, trained: Sequence[int]) -> dict[str, float]:
        """The MAE of each stage. While one local regressor trains, the global one fills in for
        the others.
        """
        task, active = self.task, model.encoder_of(trained[0])
        stand_ins = [index if index in trained else 0 for index in range(len(model.heads))]
        self.features = {0: self.features[0]} if active and 0 in self.features else {}
        for index in {0, active} - set(self.features):
            with mixed_precision(model.encoders[index]):
                both = encode(
                    model.encoders[index], [*self.references, *self.held], self.preprocessing
                )
            self.features[index] = both.split([len(self.references), len(self.held)])
        heads = [model.heads[index] for index in stand_ins]
        known, unknown = zip(*(self.features[model.encoder_of(i)] for i in stand_ins), strict=True)
        encoded = [Encoded(self.references, features) for features in known]
        ranks = encoded[0].ranks
        spans = [task.windows(index, ranks.tolist()) for index in range(len(heads))]
        pairs = select_method(task, heads, encoded, spans, True, _SEARCH)
        rhos = [pairs.logits(i, head, unknown[i]).tanh() for i, head in enumerate(heads)]
        return errors(task, walk_all(pairs.method, encoded[0], unknown[0], rhos), self.held)
