"""From PyTorch's networks and their references to a bundle in FP32."""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import onnx
import torch
from msgspec import structs

from mwr.bundle.familiarity import familiarity_arrays
from mwr.bundle.manifest import BUNDLE_FORMAT, Manifest, write_manifest
from mwr.data.lists.samples import Sample
from mwr.export.draft import Draft
from mwr.export.variant_files import encoder_file, write_variant
from mwr.export.weights.features import Features
from mwr.export.weights.source import Source
from mwr.files import checksum
from mwr.method.arrays import Arrays
from mwr.method.regressors import Method
from mwr.networks.options import Selection
from mwr.networks.pairs import Encoded, Pairs, select_method, walk_all
from mwr.networks.tracing import encoder_graphs
from mwr.progress import progress
from mwr.version import __version__

log = logging.getLogger(__name__)


class Writer:
    """Making one writes the encoders, encodes the references and selects the pairs."""

    def __init__(
        self,
        source: Source,
        folder: Path,
        device: torch.device,
        how: Selection,
        held: Sequence[Sample],
    ) -> None:
        """`held` has labelled images that the model was not trained on. There may be none."""
        self.held = held
        self.source, self.folder, self.how, self.device = source, folder, how, device
        self.preprocessing, model = source.config.preprocessing, source.model
        graphs = encoder_graphs(model.encoders, self.preprocessing.size)
        for index, graph in enumerate(progress(graphs, "encoder graphs", len(model.encoders))):
            onnx.save(graph, folder / encoder_file(index, "fp32"))
        start = time.perf_counter()
        self.features = Features(source, held, folder, device)
        encoded = time.perf_counter()
        references = [
            Encoded(samples, torch.from_numpy(self.features.references[index]).to(device))
            for index, samples in enumerate(source.references)
        ]
        heads, shared = model.heads.to(device), source.config.shared
        if model.means and how != Selection(seed=how.seed):
            log.warning(
                "No pair is chosen for these heads, which compare with each rank's mean: "
                "to choose pairs, train with --no-refit"
            )
        self.pairs = select_method(
            source.task, heads, references, source.windows, shared, model.means or how
        )
        log.info(
            "Encoded %d references in %.0f s, and chose %d pairs in %.0f s",
            len(source.references[0]),
            encoded - start,
            sum(len(regressor.windows) for regressor in self.method.regressors),
            time.perf_counter() - encoded,
        )
        # The paper's recipe and the authors' checkpoints have no means, and keep their stages.
        if model.means and len(heads) > 1 and len(held) > 1:
            self._judge_local_stage(references[0])
        heads.cpu()

    @property
    def method(self) -> Method:
        return self.pairs.method

    def _judge_local_stage(self, known: Encoded) -> None:
        source, model, count = self.source, self.source.model, len(self.held)
        features = [torch.from_numpy(each[:count]).to(self.device) for each in self.features.held]
        rhos = [
            self.pairs.logits(i, head, features[model.encoder_of(i)]).tanh()
            for i, head in enumerate(model.heads)
        ]
        walked = walk_all(self.method, known, features[0], rhos)
        ranks = source.task.units.rank(np.stack([walked.global_rank, walked.rank]))
        without, with_it = np.abs(ranks - [sample.label for sample in self.held])
        if (with_it - without).mean() > (with_it - without).std(ddof=1) / math.sqrt(count):
            log.info(
                "The local stage is left out: the validation MAE is %.3g with it, and %.3g without",
                with_it.mean(),
                without.mean(),
            )
            self.source, self.features.held = source.global_only(), self.features.held[:1]
            self.pairs = Pairs(
                structs.replace(self.method, regressors=self.method.regressors[:1]),
                self.pairs.ends[:1],
            )
            for index in range(1, len(model.encoders)):
                (self.folder / encoder_file(index, "fp32")).unlink()

    def write(self) -> Draft:
        source, size = self.source, self.preprocessing.size
        heads = [head.weights() for head in source.model.heads]
        variant = write_variant(self.folder, self.method, size, "fp32", None, heads, self._arrays())
        provenance = {"mwr-deploy": __version__, "selection": asdict(self.how)}
        manifest = Manifest(
            BUNDLE_FORMAT,
            self.method,
            self.preprocessing,
            self.features.references[0].shape[1],
            source.task.classes,
            (variant,),
            None,
            provenance | source.provenance,
            {name: checksum(self.folder / name) for name in sorted(variant.files)},
            source.task.units,
            **asdict(source.about),
            terms=source.terms,
        )
        write_manifest(self.folder, manifest)
        return Draft(self.folder, manifest)

    def _arrays(self) -> Arrays:
        source, references = self.source, self.features.references[0]
        arrays = {
            "references": references,
            "half_norms": (np.square(references, dtype=float).sum(1) / 2).astype(np.float32),
            "ranks": np.array([sample.rank for sample in source.references[0]], np.int32),
            "files": np.array([sample.name for sample in source.references[0]]),
            **familiarity_arrays(references, self.method.neighbours, self.features.ordinary),
        }
        for index, head in enumerate(source.model.heads):
            arrays[f"window_terms_{index}"] = self.pairs.terms(index, head).numpy()
        return arrays
