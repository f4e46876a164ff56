"""Scoring regressors on held-out images with the whole method, as a bundle would."""

from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor

from mwr.data.labels import Sample
from mwr.data.preprocessing import Preprocessing
from mwr.method.arrays import Array
from mwr.method.task import Task
from mwr.method.walk import Method, Walk
from mwr.train.data import batches, stratified_sample
from mwr.train.devices import mixed_precision
from mwr.train.graph_encoder import GraphEncoder
from mwr.train.networks import Encoder, Head, Regressors
from mwr.train.selection import Encoded, select_method, window_terms
from mwr.train.settings import Selection

# Scoring runs after every epoch, so it takes fewer references and pairs than an export does.
_REFERENCES = 1200
_SEARCH = Selection(candidates=8, scorers=256)


def batches_for(encoder: Encoder | GraphEncoder) -> Callable[..., Iterable[tuple[Tensor, Tensor]]]:
    return encoder.batches if isinstance(encoder, GraphEncoder) else batches


@torch.no_grad()
def encode(encoder: Encoder, samples: Sequence[Sample], preprocessing: Preprocessing) -> Tensor:
    loaded = batches_for(encoder)(samples, preprocessing, 32, encoder.mean.device, "encoding")
    return torch.cat([encoder(images).float() for images, _ in loaded])


def _table(method: Method, index: int, head: Head, known: Tensor, features: Tensor) -> Array:
    constant = window_terms(head, method.regressors[index], known)
    inputs = head.terms(features)[2]
    rho = torch.cat([head.finish(part[:, None] + constant) for part in inputs.split(64)])
    table: Array = method.estimate(index, rho.cpu().numpy())
    return table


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
        method = select_method(task, heads, encoded, spans, True, _SEARCH)
        tables = [
            _table(method, i, head, known[i], unknown[i]).tolist() for i, head in enumerate(heads)
        ]
        nearest = torch.cdist(unknown[0], known[0]).topk(method.neighbours, largest=False).indices
        errors = []
        for row, start in enumerate(ranks[nearest].double().mean(1).tolist()):
            walk = Walk(method, start)
            walk.advance({index: table[row] for index, table in enumerate(tables)})
            found = walk.initial_rank, walk.global_rank, walk.rank
            errors.append([abs(task.units.rank(rank) - self.held[row].label) for rank in found])
        means = torch.tensor(errors).double().mean(0).tolist()
        return dict(zip(("initial_mae", "global_mae", "mae"), means, strict=True))
