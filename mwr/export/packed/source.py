"""What a file is packed from: a bundle in one precision."""

import onnx

from mwr.bundle.manifest import Variant
from mwr.bundle.reader import Bundle
from mwr.export.fp16 import to_fp32


class Source:
    """`widened` makes FP16 networks compute in FP32, while their weights stay as small as they are.

    On a CPU, ONNX Runtime does that by itself. But in a Loop it converts each weight in each round.
    """

    def __init__(self, bundle: Bundle, variant: Variant, widened: bool) -> None:
        self.bundle, self.manifest, self.variant = bundle, bundle.manifest, variant
        self.arrays, self._widened = bundle.arrays(variant), widened

    def network(self, file: str) -> onnx.ModelProto:
        model = onnx.load(self.bundle.file(file))
        weights = model.graph.initializer
        halves = {e.name: e for e in weights if e.data_type == onnx.TensorProto.FLOAT16}
        if not (self._widened and halves):
            return model
        model = to_fp32(model)
        for weight in model.graph.initializer:
            if (name := weight.name) in halves:
                weight.CopyFrom(halves[name])
                weight.name = f"{name}_stored"
                cast = onnx.helper.make_node(
                    "Cast", [weight.name], [name], to=onnx.TensorProto.FLOAT
                )
                model.graph.node.insert(0, cast)
        return model
