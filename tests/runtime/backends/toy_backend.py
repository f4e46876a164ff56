"""A whole backend, on the onnx package's reference evaluator."""

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from mwr.bundle.reader import head_constants
from mwr.runtime.backends.host import HostBackend


class ToyBackend(HostBackend):
    def __init__(self, name, bundle, options):
        variant = bundle.variants("cpu", options.precision, ["fp32"])[0]
        super().__init__(name, {"onnx": onnx.__version__}, bundle, variant, options)
        self.encoders = [ReferenceEvaluator(str(bundle.file(each))) for each in variant.encoders]
        self.heads = [ReferenceEvaluator(str(bundle.file(each))) for each in variant.heads]

    def encode(self, encoder, images):
        return self.encoders[encoder].run(None, {"images": np.asarray(images)})[0]

    def run_head(self, index, features):
        inputs = {"features": features, **head_constants(self.arrays, index)}
        return self.heads[index].run(None, inputs)


def describe(name, options):
    return f"onnx {onnx.__version__}"


def open_backend(name, bundle, options):
    backend = ToyBackend(name, bundle, options)
    backend.check_probe()
    return backend
