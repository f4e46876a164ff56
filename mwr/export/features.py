"""The features of the references, by way of the graphs that the bundle will hold."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from mwr.data.images import Pixels
from mwr.data.labels import Sample
from mwr.data.preprocessing import Preprocessing
from mwr.method.arrays import Array
from mwr.progress import progress
from mwr.runtime.backends.onnxruntime.cpu import cpu_session, encode
from mwr.train import validation
from mwr.train.devices import true_fp32
from mwr.train.networks import Encoder

_BATCH = 8


def prepared(samples: Sequence[Sample], preprocessing: Preprocessing) -> Pixels:
    return np.stack([preprocessing(sample.load(preprocessing.bits)) for sample in samples])


def graph_features(graph: Path, samples: Sequence[Sample], preprocessing: Preprocessing) -> Array:
    session = cpu_session(graph)
    starts = progress(range(0, len(samples), _BATCH), f"references through {graph.stem}")
    parts = [encode(session, prepared(samples[at : at + _BATCH], preprocessing)) for at in starts]
    return np.concatenate(parts)


def gpu_features(
    encoder: Encoder, samples: Sequence[Sample], preprocessing: Preprocessing, device: torch.device
) -> Array:
    try:
        with true_fp32():
            return validation.encode(encoder.to(device), samples, preprocessing).cpu().numpy()
    finally:
        encoder.cpu()
