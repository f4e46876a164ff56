"""Write a bundle's graphs, references and manifest into a folder."""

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
from mwr.bundle.manifest import BUNDLE_FORMAT, Manifest, Variant, write_manifest
from mwr.bundle.reader import head_constants
from mwr.data.labels import Sample, prepared
from mwr.data.subsets import spread
from mwr.errors import BundleError
from mwr.export.fp16 import to_fp16
from mwr.export.int8 import write_int8
from mwr.export.source import Source
from mwr.files import checksum
from mwr.method.arrays import Array, Arrays
from mwr.method.task import regressor_name
from mwr.networks import modules
from mwr.networks.devices import true_fp32
from mwr.networks.head_graph import head_graph
from mwr.networks.onnx_encoder import OnnxEncoder
from mwr.networks.options import Selection
from mwr.networks.pairs import Encoded, select_method
from mwr.networks.tracing import encoder_graphs
from mwr.onnx_runtime import cpu_session
from mwr.progress import progress
from mwr.runtime.backends.onnxruntime.cpu import encode
from mwr.runtime.probe import synthetic_images
from mwr.version import __version__

log = logging.getLogger(__name__)
_CALIBRATION_IMAGES = 32


class Writer:
    """Making one writes the FP32 encoders, encodes the references and selects the pairs."""

    def __init__(self, source: Source, folder: Path, device: torch.device, how: Selection) -> None:
        self.source, self.folder, self.how = source, folder, how
        self.preprocessing, model = source.config.preprocessing, source.model
        graphs = encoder_graphs(model.encoders, self.preprocessing.size)
        for index, graph in enumerate(progress(graphs, "encoder graphs", len(model.encoders))):
            onnx.save(graph, folder / _encoder_file(index, "fp32"))
        start = time.perf_counter()
        self.features = self._features(source.references, "fp32", device)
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

    def write(self, precisions: Sequence[str]) -> None:
        forms = [
            (precision, device)
            for precision in precisions
            for device in (("cpu", "cuda") if precision == "int8" else ("any",))
        ]
        variants = tuple(self._variant(*form) for form in forms)
        names = {name for variant in variants for name in variant.files}
        for path in self.folder.iterdir():
            if path.name not in names:
                path.unlink()
        provenance = {"mwr-deploy": __version__, "selection": asdict(self.how)}
        manifest = Manifest(
            BUNDLE_FORMAT,
            self.method,
            self.preprocessing,
            self.features[0].shape[1],
            self.source.task.classes,
            variants,
            None,
            provenance | self.source.provenance,
            {name: checksum(self.folder / name) for name in sorted(names)},
            self.source.task.units,
        )
        write_manifest(self.folder, manifest)

    def _variant(self, precision: str, device: str) -> Variant:
        model, folder = self.source.model, self.folder
        form = precision if device == "any" else f"{precision}-{device}"
        encoders = tuple(_encoder_file(index, form) for index in range(len(model.encoders)))
        for index, name in enumerate(progress(encoders, f"{form} graphs")):
            full = folder / _encoder_file(index, "fp32")
            if precision == "fp16":
                onnx.save(to_fp16(onnx.load(full)), folder / name)
            elif precision == "int8":
                samples = spread(self.source.references[index], _CALIBRATION_IMAGES)
                order = np.random.default_rng(0).permutation(len(samples))
                write_int8(
                    full, folder / name, device, prepared(samples, self.preprocessing)[order]
                )
        half = precision == "fp16" or device == "cuda"
        heads = []
        for index, head in enumerate(model.heads):
            heads.append(f"head-{regressor_name(index)}.{'fp16' if half else 'fp32'}.onnx")
            dtype = np.float16 if half else np.float32
            graph = head_graph(head, self.method, index, len(self.features[0]), dtype)
            onnx.save(graph, folder / heads[-1])
        # FP16 is near enough to share FP32's references. INT8 must see them as it sees its inputs.
        own = form if precision == "int8" else "fp32"
        references = "references.npz" if own == "fp32" else f"references.{own}.npz"
        if not (folder / references).exists():
            arrays = self._arrays(own)
            np.savez_compressed(folder / references, **arrays, **self._probe(own, heads, arrays))  # type: ignore[arg-type]
        return Variant(precision, device, encoders, tuple(heads), references)

    def _features(
        self, wanted: Sequence[Sequence[Sample]], form: str, device: torch.device | None = None
    ) -> list[Array]:
        """For each regressor, the features of its samples. No image passes an encoder twice."""
        model = self.source.model
        found: dict[int, Array] = {}
        for encoder in range(len(model.encoders)):
            members = [i for i in range(len(wanted)) if model.encoder_of(i) == encoder]
            samples = list({sample.path: sample for i in members for sample in wanted[i]}.values())
            if device and device.type == "cuda":
                with true_fp32():
                    rows = self._encode(copy.deepcopy(model.encoders[encoder]).to(device), samples)
            else:
                rows = self._encode(self._graph(encoder, form), samples)
            if not np.isfinite(rows).all():
                raise BundleError(f"encoder {encoder} gives NaN or infinite features in {form}")
            place = {sample.path: row for row, sample in enumerate(samples)}
            found |= {i: rows[[place[sample.path] for sample in wanted[i]]] for i in members}
        return [found[index] for index in range(len(wanted))]

    def _graph(self, encoder: int, form: str) -> OnnxEncoder:
        return OnnxEncoder(onnx.load(self.folder / _encoder_file(encoder, form)), 0)

    def _encode(self, encoder: Any, samples: Sequence[Sample]) -> Array:
        return modules.encode(encoder, samples, self.preprocessing).cpu().numpy()

    def _arrays(self, form: str) -> Arrays:
        source = self.source
        places = [
            [
                each.index
                for w in regressor.windows
                for each in (w.lower_reference, w.upper_reference)
            ]
            for regressor in self.method.regressors
        ]
        features = self.features
        if form != "fp32":
            # A local regressor needs its pairs alone.
            wanted = [
                [own[at] for at in used]
                for own, used in zip(source.references, places, strict=True)
            ]
            features = self._features([source.references[0], *wanted[1:]], form)
            places[1:] = [list(range(len(used))) for used in places[1:]]
        arrays = {
            "references": features[0],
            "half_norms": (np.square(features[0], dtype=float).sum(1) / 2).astype(np.float32),
            "ranks": np.array([sample.rank for sample in source.references[0]], np.int32),
            "files": np.array([sample.name for sample in source.references[0]]),
            **familiarity_arrays(features[0], self.method.neighbours, self._validation(form)),
        }
        for index, (head, used) in enumerate(zip(source.model.heads, places, strict=True)):
            with torch.no_grad():
                as_lower, as_upper, _ = head.terms(torch.from_numpy(features[index][used]))
            arrays[f"window_terms_{index}"] = (as_lower[0::2] + as_upper[1::2]).numpy()
        return arrays

    def _validation(self, form: str) -> Array | None:
        samples = spread(self.source.validation, MOST_VALIDATION)
        enough = len(samples) >= LEAST_VALIDATION
        return self._encode(self._graph(0, form), samples) if enough else None

    def _probe(self, form: str, heads: Sequence[str], arrays: Arrays) -> Arrays:
        image = synthetic_images(1, self.preprocessing.size)
        probe = {"probe_image": image[0]}
        for index, regressor in enumerate(self.method.regressors):
            key = f"probe_features_{regressor.encoder}"
            if key not in probe:
                session = cpu_session(self.folder / _encoder_file(regressor.encoder, form))
                probe[key] = encode(session, image)[0]
            inputs = {"features": probe[key][None], **head_constants(arrays, index)}
            table = cpu_session(self.folder / heads[index], 1).run(None, inputs)[0]
            probe[f"probe_estimates_{index}"] = table[0]
        return probe


def _encoder_file(index: int, form: str) -> str:
    return f"encoder-{regressor_name(index)}.{form}.onnx"
