"""The files of a bundle in one precision: its graphs, its references and its probe."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from mwr.bundle.manifest import (
    Variant,
)
from mwr.bundle.reader import head_constants
from mwr.export.head_graph import head_graph
from mwr.method.arrays import Arrays
from mwr.method.regressors import Method
from mwr.method.task import regressor_name
from mwr.onnx_runtime import cpu_session
from mwr.runtime.backends.onnxruntime.cpu import encode
from mwr.runtime.probe import synthetic_images


def write_variant(
    folder: Path,
    method: Method,
    size: int,
    form: str,
    encoders: Iterable[onnx.ModelProto] | None,
    heads: Sequence[Arrays],
    arrays: Arrays,
) -> Variant:
    """`encoders` is None if their files are there already. `heads` has each one's weights."""
    precision, _, device = form.partition("-")
    names = [regressor_name(index) for index in range(len(heads))]
    for index, graph in enumerate(encoders or ()):
        onnx.save(graph, folder / encoder_file(index, form))
    half = precision == "fp16" or device == "cuda"
    variant = Variant(
        precision,
        device or "any",
        tuple(encoder_file(n, form) for n in sorted({each.encoder for each in method.regressors})),
        tuple(f"head-{name}.{'fp16' if half else 'fp32'}.onnx" for name in names),
        # The two differ only in the probe, and FP16 is near enough to share FP32's.
        f"references.{form}.npz" if device else "references.npz",
    )
    for index, (name, weights) in enumerate(zip(variant.heads, heads, strict=True)):
        if not (folder / name).exists():
            dtype = np.float16 if half else np.float32
            onnx.save(
                head_graph(weights, method, index, len(arrays["ranks"]), dtype), folder / name
            )
    if device or not (folder / variant.references).exists():
        everything: Any = arrays | _probe(folder, method, size, variant, arrays)
        np.savez_compressed(folder / variant.references, **everything)
    return variant


def encoder_file(index: int, form: str) -> str:
    return f"encoder-{regressor_name(index)}.{form}.onnx"


def _probe(folder: Path, method: Method, size: int, variant: Variant, arrays: Arrays) -> Arrays:
    image = synthetic_images(1, size)
    probe = {"probe_image": image[0]}
    for encoder, name in enumerate(variant.encoders):
        features = encode(cpu_session(folder / name), image)
        probe[f"probe_features_{encoder}"] = features[0]
        for index in method.heads_on(encoder):
            inputs = {"features": features, **head_constants(arrays, index)}
            table = cpu_session(folder / variant.heads[index], 1).run(None, inputs)[0]
            probe[f"probe_estimates_{index}"] = table[0]
    return probe
