"""PyTorch at its best: folded, channels-last, compiled or in CUDA graphs, with our table walk."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
import torch._inductor.config
from torch import Tensor

from mwr.bench.baselines.restored import Restored
from mwr.data.images.loading import Pixels
from mwr.errors import BackendError, first_line
from mwr.method.arrays import Array
from mwr.method.batch_walk import Stages
from mwr.runtime.backends.interface import Rows
from mwr.runtime.results.reporter import walk_batch


class _Graphed:
    """An encoder in a CUDA graph for each power of two."""

    def __init__(self, encoder: Callable[[Tensor], Tensor]) -> None:
        self.encoder = encoder
        self.graphs: dict[int, tuple[torch.cuda.CUDAGraph, Tensor, Tensor]] = {}

    def __call__(self, images: Tensor) -> Tensor:
        size = 1 << (len(images) - 1).bit_length()
        if size not in self.graphs:
            held, graph = images.new_zeros(size, *images.shape[1:]), torch.cuda.CUDAGraph()
            with torch.backends.cudnn.flags(enabled=True, benchmark=True):
                for _ in range(3):
                    self.encoder(held)
                with torch.cuda.graph(graph):
                    self.graphs[size] = graph, held, self.encoder(held)
        graph, held, features = self.graphs[size]
        held[: len(images)] = images
        graph.replay()
        return features[: len(images)].float()


class Tuned:
    def __init__(self, restored: Restored, compile: bool) -> None:
        self.restored = restored
        self.encoders: list[Any] = list(
            restored.model.encoders.to(memory_format=torch.channels_last)
        )
        self.precision, self.method = "fp32", "channels-last"
        if restored.device.type == "cuda":
            self.encoders = [_Graphed(encoder.half()) for encoder in self.encoders]
            self.precision, self.method = "fp16", "channels-last, CUDA graphs"
        elif compile:
            # Frozen weights are packed once, at the price of a compilation for each encoder.
            torch._inductor.config.freezing = True
            torch._dynamo.config.recompile_limit = 64
            self.encoders = [torch.compile(encoder) for encoder in self.encoders]
            self.method = "channels-last, torch.compile"
        self.stages, self.ranks = (
            Stages(restored.manifest.method),
            restored.arrays["ranks"].cpu().numpy(),
        )

    @torch.no_grad()
    def __call__(self, images: Pixels) -> list[int]:
        self.images = torch.from_numpy(images).to(self.restored.device)
        self.count = len(images)
        return list(walk_batch(self.stages, self.ranks, self)[0].rank)

    def start(self) -> tuple[Array, dict[int, Array]]:
        arrays, count = self.restored.arrays, self.restored.manifest.method.neighbours
        self.features: Any = self._encode(0, self.images)
        closeness = self.features @ arrays["references"].T - arrays["half_norms"]
        return closeness.topk(count).indices.cpu().numpy(), {0: self._table(0, self.features)}

    def score(self, wanted: Mapping[int, Rows]) -> dict[int, Array]:
        shared = len(self.encoders) == 1
        features = {
            index: self.features[torch.as_tensor(rows)]
            if shared
            else self._encode(index, self.images[torch.as_tensor(rows)])
            for index, rows in wanted.items()
        }
        return {index: self._table(index, own) for index, own in features.items()}

    def _encode(self, index: int, images: Tensor) -> Tensor:
        try:
            features: Tensor = self.encoders[index](images)
        except torch._dynamo.exc.TorchDynamoException as error:
            raise BackendError(
                f"torch.compile failed ({first_line(error)}): add --no-compile"
            ) from error
        return features

    def _table(self, index: int, features: Tensor) -> Array:
        rho = self.restored.rho(index, features).cpu().numpy()
        table: Array = self.restored.manifest.method.estimate(index, rho)
        return table
