"""What the stand-in libraries share: an ONNX graph as a kernel on the simulated card."""

import ctypes
import hashlib
import math

import numpy as np
import onnxruntime

_TYPES = {"tensor(uint8)": np.uint8, "tensor(float)": np.float32, "tensor(int32)": np.int32}
_TYPES["tensor(float16)"] = np.float16
_SESSION = onnxruntime.InferenceSession
_graphs = {}


class Arithmetic:
    """The real graph on ONNX Runtime's CPU provider."""

    def __init__(self, model):
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.enable_mem_pattern = False  # Or it keeps memory for every shape.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.intra_op_num_threads = 0 if len(model) > 10**7 else 1
        self.session = _SESSION(model, options, providers=["CPUExecutionProvider"])
        self.inputs, self.outputs = self.session.get_inputs(), self.session.get_outputs()
        self.tensors = {each.name: each for each in self.inputs + self.outputs}
        self._features = {}

    def __call__(self, inputs):
        if "store" in inputs:
            return self._row_by_row(inputs)
        if "images" not in inputs:
            return self.session.run(None, inputs)
        return [np.stack([self._encode(image) for image in inputs["images"]])]

    def _row_by_row(self, inputs):
        """Looks and cuts. A CPU fuses none of their steps, so each row takes much memory."""
        batched = [each.name for each in self.inputs if each.shape[0] == "batch"]
        rows = [
            {name: inputs[name][n : n + 1] for name in batched} for n in range(len(inputs["axes"]))
        ]
        keys = [b"".join(map(np.ndarray.tobytes, row.values())) for row in rows]
        found = {
            k: self.session.run(None, inputs | row)
            for k, row in dict(zip(keys, rows, strict=True)).items()
        }
        return [np.concatenate(each) for each in zip(*map(found.get, keys), strict=True)]

    def _encode(self, image):
        """Padding and the probe repeat their images, and a VGG16 pass is slow on a CPU."""
        key = hashlib.sha1(image).digest()
        if key not in self._features:
            self._features[key] = self.session.run(None, {"images": image[None]})[0][0]
        return self._features[key]

    def shape(self, name, given):
        """A tensor's shape, from the shapes of the dynamic inputs."""
        known = {
            symbol: length
            for each, shape in given.items()
            for symbol, length in zip(self.tensors[each].shape, shape, strict=True)
        }
        return tuple(n if isinstance(n, int) else known[n] for n in self.tensors[name].shape)


def arithmetic(model):
    key = hashlib.sha1(model).hexdigest()
    if key not in _graphs:
        _graphs[key] = Arithmetic(model)
    return key, _graphs[key]


def arithmetic_of(key):
    return _graphs.get(key)


class Kernel:
    """`spoil` is given each launch's outputs by name, and may change them."""

    def __init__(self, card, graph, spoil=None):
        self.card, self.graph, self.spoil, self.handle = card, graph, spoil, ctypes.c_void_p()
        self._launch = None
        card.library.simKernelCreate(ctypes.byref(self.handle))

    def __del__(self):
        if self.handle:
            self.card.library.simKernelDestroy(self.handle)

    def launch(self, places, scratch, stream):
        """`places` has each tensor's address and shape. Returns whether the work was queued."""
        if self._launch is None or self._launch[0] != (places, scratch):
            self._launch = (dict(places), scratch), *self._prepare(places, scratch)
        _, token, ranges = self._launch
        stream = ctypes.c_void_p(stream)
        return not self.card.library.simKernelLaunch(
            self.handle, stream, token, len(ranges) // 3, ranges
        )

    def _prepare(self, places, scratch):
        graph, spoil, views, ranges = self.graph, self.spoil, {}, [*scratch, 1]
        for name, tensor in graph.tensors.items():
            (address, shape), kind = places[name], np.dtype(_TYPES[tensor.type])
            size = math.prod(shape) * kind.itemsize
            views[name] = np.ndarray(shape, kind, (ctypes.c_char * size).from_address(address))
            ranges += [address, size, name in (each.name for each in graph.outputs)]

        def task():
            results = graph({each.name: views[each.name] for each in graph.inputs})
            outputs = {each.name: r for each, r in zip(graph.outputs, results, strict=True)}
            if spoil:
                spoil(outputs)
            for name, result in outputs.items():
                assert views[name].shape == result.shape
                views[name][:] = result

        self.card.tasks.append(task)
        return len(self.card.tasks) - 1, (ctypes.c_size_t * len(ranges))(*ranges)
