"""An encoder that is an ONNX graph. It is frozen, so training runs it once on each image."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from mwr.errors import CheckpointError, first_line
from mwr.graphs.models import BATCH
from mwr.graphs.values import Graph, Value
from mwr.onnx_runtime import cpu_session
from mwr.runtime.backends.onnxruntime.cpu import encode


class OnnxEncoder(nn.Module):
    """`graph` goes from `images` to `features`, as a bundle's encoder does.

    With `features`, a linear layer of that width follows it, and that layer can learn.
    """

    mean: Tensor
    gain: Tensor

    def __init__(self, graph: onnx.ModelProto, features: int) -> None:
        super().__init__()
        self.graph = graph
        self._size, width = shape_of(graph.graph.input[0])[1], shape_of(graph.graph.output[0])[1]
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("gain", torch.ones(1))
        self.neck = nn.Linear(width, features) if features else nn.Identity()
        self.trunk_width, self.width = width, features or width

    @cached_property
    def _session(self) -> Any:
        return cpu_session(self.graph.SerializeToString())

    def trunk(self, images: Tensor) -> Tensor:
        return torch.from_numpy(encode(self._session, images.cpu().numpy())).to(self.mean.device)

    def top(self, outputs: Tensor) -> Tensor:
        features: Tensor = self.neck((outputs - self.mean) * self.gain)
        return features

    def forward(self, images: Tensor) -> Tensor:
        return self.top(self.trunk(images))

    def standardise(self, outputs: Tensor) -> None:
        """Another network's outputs can have any offset and scale."""
        spread = (outputs - outputs.mean(0)).square().mean().sqrt()
        if not 0 < spread < torch.inf:
            raise CheckpointError("the encoder gives the same features for every image")
        self.mean.copy_(outputs.mean(0))
        self.gain.fill_(1 / float(spread))

    def as_onnx(self) -> onnx.ModelProto:
        if isinstance(self.neck, nn.Identity) and not self.mean.any():
            return self.graph
        images = encoder_input(self._size)
        # The prefix keeps the names apart, also of a graph that was once made here.
        outputs = images.graph.include(self.graph, "frozen/", {"images": images})["features"]
        own = {name: each.cpu().numpy() for name, each in self.state_dict().items()}
        features = (outputs - own["mean"]) * own["gain"]
        if isinstance(self.neck, nn.Linear):
            features = features.op("Gemm", own["neck.weight"], own["neck.bias"], transB=1)
        return encoder_model(features, self.width)


def shape_of(value: onnx.ValueInfoProto) -> list[int]:
    """With 0 for a dimension that is not fixed."""
    return [max(0, each.dim_value) for each in value.type.tensor_type.shape.dim]


def encoder_input(size: int) -> Value:
    return Graph().input("images", np.uint8, [BATCH, size, size, 3])


def encoder_model(features: Value, width: int | None) -> onnx.ModelProto:
    return features.graph.model("encoder", features=(features, [BATCH, width]))


def read_graph(path: Path) -> onnx.ModelProto:
    if not path.is_file():
        raise CheckpointError(f"the encoder {path} does not exist")
    try:
        model = onnx.load(path, "protobuf")
        onnx.checker.check_model(model)
    except Exception as error:
        raise CheckpointError(f"{path} is not an ONNX model: {first_line(error)}") from error
    return model
