import numpy as np
import onnx
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from torch import nn

from mwr.data.images.preprocessing import Preprocessing
from mwr.graphs.fp16 import to_fp16
from mwr.networks.modules import Encoder
from mwr.networks.tracing import EncoderTracer
from mwr.runtime.backends.cuda.plan import Graph
from mwr.runtime.backends.probe import synthetic_images
from mwr.runtime.backends.tensorrt.builder import build_engine, build_settings
from mwr.runtime.backends.tensorrt.library import Library


class WrittenOut(nn.Module):
    def forward(self, x):
        centred = x - x.mean(1, keepdim=True)
        return centred / torch.sqrt((centred * centred).mean(1, keepdim=True) + 1e-6)


LAYERS = {
    "layer": lambda: nn.LayerNorm([8, 4, 4]),
    "group": lambda: nn.GroupNorm(2, 8),
    "rms": lambda: nn.RMSNorm([4], eps=1e-6),
    "written out": WrittenOut,
}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_normalisation_layer_survives_values_whose_squares_overflow(layer, tmp_path):
    torch.manual_seed(0)
    convolution = nn.Conv2d(3, 8, 2, 2)
    convolution.weight.data *= 3000
    backbone = nn.Sequential(convolution, LAYERS[layer](), nn.Flatten())
    encoder = Encoder(backbone, 4, Preprocessing(8, 8, True, "bilinear", (0.5,) * 3, (0.25,) * 3))
    images = synthetic_images(2, 8)
    half = to_fp16(EncoderTracer(encoder, 8).graph(encoder))
    onnx.checker.check_model(half, full_check=True)
    # Unlike ONNX Runtime on a CPU, and like a GPU, this computes FP16 nodes in FP16.
    (found,) = ReferenceEvaluator(half).run(None, {"images": images})
    assert found == pytest.approx(encoder(torch.from_numpy(images)).detach().numpy(), abs=0.02)
    weights = {each.name: each.data_type for each in half.graph.initializer}
    assert weights["encoder.backbone.0.weight"] == onnx.TensorProto.FLOAT16
    pytest.importorskip("tensorrt_rtx")
    onnx.save(half, tmp_path / "half.onnx")
    library = Library("tensorrt-rtx")
    graph = Graph("encoder", tmp_path / "half.onnx", "", (("images", np.shape(images)),))
    assert build_engine(library, build_settings(library, None), graph, bytearray())
