"""From PyTorch's networks and their references to a bundle in FP32."""

import copy
import logging
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from mwr.bundle.familiarity import LEAST_VALIDATION, MOST_VALIDATION, familiarity_arrays
from mwr.bundle.manifest import BUNDLE_FORMAT, Manifest, write_manifest
from mwr.data.labels import Sample
from mwr.data.subsets import spread
from mwr.errors import BundleError
from mwr.export.draft import Draft, encoder_file, write_variant
from mwr.export.source import Source
from mwr.files import checksum
from mwr.method.arrays import Array, Arrays
from mwr.networks import modules
from mwr.networks.devices import true_fp32
from mwr.networks.onnx_encoder import OnnxEncoder
from mwr.networks.options import Selection
from mwr.networks.pairs import Encoded, select_method, window_terms
from mwr.networks.tracing import encoder_graphs
from mwr.progress import progress
from mwr.version import __version__

log = logging.getLogger(__name__)


class Writer:
    """Making one writes the encoders, encodes the references and selects the pairs."""

    def __init__(self, source: Source, folder: Path, device: torch.device, how: Selection) -> None:
        self.source, self.folder, self.how, self.device = source, folder, how, device
        self.preprocessing, model = source.config.preprocessing, source.model
        graphs = encoder_graphs(model.encoders, self.preprocessing.size)
        for index, graph in enumerate(progress(graphs, "encoder graphs", len(model.encoders))):
            onnx.save(graph, folder / encoder_file(index, "fp32"))
        start = time.perf_counter()
        self.features = self._features(source.references)
        encoded = time.perf_counter()
        references = [
            Encoded(samples, torch.from_numpy(features).to(device))
            for samples, features in zip(source.references, self.features, strict=True)
        ]
        heads, shared = model.heads.to(device), source.config.shared
        self.method = select_method(source.task, heads, references, source.windows, shared, how)
        heads.cpu()
        log.info(
            "Encoded %d references in %.0f s, and chose %d pairs by %s gamma in %.0f s",
            len(source.references[0]),
            encoded - start,
            sum(len(regressor.windows) for regressor in self.method.regressors),
            how.gamma,
            time.perf_counter() - encoded,
        )

    def write(self) -> Draft:
        source, size = self.source, self.preprocessing.size
        heads = [head.weights() for head in source.model.heads]
        variant = write_variant(self.folder, self.method, size, "fp32", None, heads, self._arrays())
        provenance = {"mwr-deploy": __version__, "selection": asdict(self.how)}
        manifest = Manifest(
            BUNDLE_FORMAT,
            self.method,
            self.preprocessing,
            self.features[0].shape[1],
            source.task.classes,
            (variant,),
            None,
            provenance | source.provenance,
            {name: checksum(self.folder / name) for name in sorted(variant.files)},
            source.task.units,
            **asdict(source.about),
        )
        write_manifest(self.folder, manifest)
        return Draft(self.folder, manifest)

    def _features(self, wanted: Sequence[Sequence[Sample]]) -> list[Array]:
        """For each regressor, the features of its samples. No image passes an encoder twice."""
        model = self.source.model
        found: dict[int, Array] = {}
        for encoder in sorted({model.encoder_of(index) for index in range(len(wanted))}):
            members = [i for i in range(len(wanted)) if model.encoder_of(i) == encoder]
            samples = list({sample.path: sample for i in members for sample in wanted[i]}.values())
            with true_fp32():
                rows = modules.encode(self._encoder(encoder), samples, self.preprocessing)
            if not rows.isfinite().all():
                raise BundleError(f"encoder {encoder} gives NaN or infinite features")
            place = {sample.path: row for row, sample in enumerate(samples)}
            for index in members:
                found[index] = rows.cpu().numpy()[[place[each.path] for each in wanted[index]]]
        return [found[index] for index in range(len(wanted))]

    def _encoder(self, index: int) -> Any:
        """On a CPU the graph is quicker than PyTorch."""
        own = self.source.model.encoders[index]
        if isinstance(own, OnnxEncoder):
            return own
        if self.device.type == "cuda":
            return copy.deepcopy(own).to(self.device)
        return OnnxEncoder(onnx.load(self.folder / encoder_file(index, "fp32")), 0)

    def _arrays(self) -> Arrays:
        source, references = self.source, self.features[0]
        some = spread(source.validation, MOST_VALIDATION)
        ordinary = self._features([some])[0] if len(some) >= LEAST_VALIDATION else None
        arrays = {
            "references": references,
            "half_norms": (np.square(references, dtype=float).sum(1) / 2).astype(np.float32),
            "ranks": np.array([sample.rank for sample in source.references[0]], np.int32),
            "files": np.array([sample.name for sample in source.references[0]]),
            **familiarity_arrays(references, self.method.neighbours, ordinary),
        }
        for index, regressor in enumerate(self.method.regressors):
            features = torch.from_numpy(self.features[index])
            terms = window_terms(source.model.heads[index], regressor, features)
            arrays[f"window_terms_{index}"] = terms.numpy()
        return arrays
