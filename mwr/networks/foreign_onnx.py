"""The ONNX file of `--encoder`, put in the form of a bundle's encoder."""

from pathlib import Path

import numpy as np
import onnx

from mwr.data.images.preprocessing import Preprocessing
from mwr.errors import CheckpointError, first_line
from mwr.graphs.models import OPSET, opset_of
from mwr.networks.onnx_encoder import encoder_input, encoder_model, read_graph, shape_of
from mwr.onnx_runtime import cpu_session
from mwr.runtime.backends.onnxruntime.cpu import encode
from mwr.runtime.backends.probe import synthetic_images


class ForeignOnnx:
    """An ONNX file with one image as its input and a vector among its outputs."""

    def __init__(self, path: Path) -> None:
        self.path, self.model = path, read_graph(path)
        graph = self.model.graph
        weights = {each.name for each in graph.initializer}
        inputs = [each for each in graph.input if each.name not in weights]
        shape = shape_of(inputs[0]) if len(inputs) == 1 else []
        self._channels_last = len(shape) == 4 and shape[3] == 3
        sides = set(shape[1:3] if self._channels_last else shape[2:])
        if len(shape) != 4 or len(sides) > 1 or not (self._channels_last or shape[1] in (0, 3)):
            found = ", ".join(f"{each.name} {shape_of(each)}" for each in inputs)[:200]
            raise CheckpointError(
                f"{path} must take one batch of square RGB images, as (N, 3, size, size) or "
                f"(N, size, size, 3), and it takes {found}"
            )
        self._input, self.size = inputs[0], sides.pop() or None
        vectors = [o for o in graph.output if len(shape_of(o)) > 1 and set(shape_of(o)[2:]) <= {1}]
        if not vectors:
            found = ", ".join(f"{each.name} {shape_of(each)}" for each in graph.output)[:200]
            raise CheckpointError(f"{path} must give a vector for each image, and it gives {found}")
        self._output = vectors[0].name

    def for_images(self, preprocessing: Preprocessing) -> onnx.ModelProto:
        """In the form of a bundle's encoder. A graph that takes uint8 normalises for itself."""
        value = encoder_input(preprocessing.size)
        kind = value.graph.value_of(self._input).dtype
        if kind != np.uint8 or not self._channels_last:
            value = value.astype(np.float32)
        if kind != np.uint8:
            mean, std = (255 * np.array(each) for each in (preprocessing.mean, preprocessing.std))
            value = (value - mean) * (1 / std)
        value = (value if self._channels_last else value.transpose(0, 3, 1, 2)).astype(kind)
        images = synthetic_images(2, preprocessing.size)
        try:
            outputs = value.graph.include(self._in_our_opset(), "own/", {self._input.name: value})
            model = encoder_model(outputs[self._output].op("Flatten").astype(np.float32), None)
            session = cpu_session(model.SerializeToString())
            alone = np.concatenate([encode(session, image[None]) for image in images])
            together = encode(session, images, len(images))
        except Exception as error:
            raise CheckpointError(self._cannot_batch(first_line(error))) from error
        if together.shape != alone.shape:
            raise CheckpointError(self._cannot_batch(f"they gave the shape {together.shape}"))
        model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = alone.shape[1]
        return model

    def _in_our_opset(self) -> onnx.ModelProto:
        if opset_of(self.model) >= OPSET:
            return self.model
        return onnx.version_converter.convert_version(self.model, OPSET)

    def _cannot_batch(self, cause: str) -> str:
        return (
            f"{self.path} does not run on a batch of two images ({cause}): check --size, and "
            "export it with a dynamic batch and standard operators"
        )
