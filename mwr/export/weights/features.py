"""The features that an export needs. No image passes an encoder twice."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
import torch

from mwr.bundle.familiarity import LEAST_VALIDATION, MOST_VALIDATION
from mwr.data.lists.samples import Sample
from mwr.data.lists.subsets import spread
from mwr.export.variant_files import encoder_file
from mwr.export.weights.source import Source
from mwr.method.arrays import Array
from mwr.networks.feature_store import FeatureStore
from mwr.networks.onnx_encoder import OnnxEncoder


class Features:
    """`folder` has the encoders' graphs."""

    def __init__(
        self, source: Source, held: Sequence[Sample], folder: Path, device: torch.device
    ) -> None:
        self.references: dict[int, Array] = {}
        """For each regressor."""
        self.held: list[Array] = []
        """For each encoder: of the held-out images, and then of their poor copies."""
        self.ordinary: Array | None = None
        """Of the validation images, if they can set the familiarity."""
        model, preprocessing = source.model, source.config.preprocessing
        for encoder in range(len(model.encoders)):
            store = FeatureStore(
                _quickest(source, encoder, folder, device), preprocessing, source.stored
            )
            own = {
                i: each
                for i, each in enumerate(source.references)
                if model.encoder_of(i) == encoder
            }
            samples = list(
                {sample.path: sample for each in own.values() for sample in each}.values()
            )
            rows = store.features(store.outputs(samples, "encoding"))
            place = {sample.path: row for row, sample in enumerate(samples)}
            self.references |= {i: rows[[place[s.path] for s in each]] for i, each in own.items()}
            unseen = store.outputs(held, "encoding held-out images"), store.poor_outputs(held)
            self.held.append(store.features(torch.cat(unseen)))
            some = spread(source.validation, MOST_VALIDATION)
            if not encoder and source.like_references and len(some) >= LEAST_VALIDATION:
                self.ordinary = store.features(store.outputs(some, "encoding for validation"))


def _quickest(source: Source, index: int, folder: Path, device: torch.device) -> Any:
    """On a CPU the graph is quicker than PyTorch, but stored outputs are of the backbone alone."""
    own = source.model.encoders[index]
    if isinstance(own, OnnxEncoder) or (source.stored and device.type == "cpu"):
        return own
    if device.type == "cuda":
        return copy.deepcopy(own).to(device)
    return OnnxEncoder(onnx.load(folder / encoder_file(index, "fp32")), 0)
