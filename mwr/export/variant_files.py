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
from mwr.graphs.models import BATCH
from mwr.graphs.values import Graph, Value
from mwr.method.arrays import Arrays
from mwr.method.regressors import GLOBAL, Method
from mwr.method.task import regressor_name
from mwr.onnx_runtime import cpu_session
from mwr.runtime.backends.onnxruntime.cpu import encode
from mwr.runtime.backends.probe import synthetic_images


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


def head_graph(
    weights: Arrays, method: Method, index: int, references: int, dtype: Any
) -> onnx.ModelProto:
    """`dtype` is for the three layers. The search and the rank arithmetic are always FP32."""
    graph, windows = Graph(), len(method.regressors[index].windows)
    width, hidden = weights["first"].shape
    features = graph.input("features", np.float32, [BATCH, width])
    terms = graph.input("window_terms", np.float32, [windows, hidden])

    def weight(name: str) -> Value:
        return graph.constant(weights[name], dtype, name)

    own = features.astype(dtype) @ weight("first")
    rows = (own.reshape(-1, 1, hidden) + terms.astype(dtype)).reshape(-1, hidden)
    for name in ("second", "last"):
        rows = rows.op("Relu").op("Gemm", weight(name), weight(f"{name}_bias"))
    rho = rows.astype(np.float32).reshape(-1, windows).op("Tanh")
    outputs = {"estimates": (_estimates(method, index, rho), (BATCH, windows))}
    if index == GLOBAL:
        known = graph.input("references", np.float32, [references, width])
        half_norms = graph.input("half_norms", np.float32, [references])
        # The nearest reference r to x is the one with the greatest x.r - |r|^2 / 2.
        closeness = features.op("Gemm", known, transB=1) - half_norms
        nearest = closeness.sorted([method.neighbours])[1].astype(np.int32)
        outputs["neighbours"] = nearest, (BATCH, method.neighbours)
    return graph.model(f"{method.regressors[index].name} head", **outputs)


def _estimates(method: Method, index: int, rho: Value) -> Value:
    """`Method.estimate`, for every window."""
    middle, half = method.shapes[index]
    position = rho * half + middle
    return position.op("Exp") - [method.scale.offset] if method.scale.geometric else position
