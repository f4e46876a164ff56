"""Build TensorRT engines, and keep them in a cache. TensorRT 10, 11 and TensorRT for RTX."""

import hashlib
import logging
import os
import re
from functools import cache
from pathlib import Path
from typing import Any

from mwr.errors import BackendError, require
from mwr.files import PathLike, staged_file
from mwr.runtime.gpu.cuda import Cuda

log = logging.getLogger(__name__)

FASTEST = ("fp16", "int8", "fp32")
_TURING = (7, 5)
_RTX_WITH_INT8 = (1, 7)


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mwr-deploy"


@cache
def _logger(trt: Any) -> Any:
    """One for the process, as TensorRT requires. It keeps the errors for our own messages."""

    class Logger(trt.ILogger):  # type: ignore[misc]
        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self.errors: list[str] = []

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.ERROR):
                self.errors = [*self.errors[-2:], message]
            log.debug("TensorRT: %s", message)

    return Logger()


class Engines:
    """`cuda` is the GPU to build for. TensorRT for RTX can do without one."""

    def __init__(self, package: str, cuda: Cuda | None, cache_dir: PathLike | None) -> None:
        self.package, self.rtx = package, package == "tensorrt-rtx"
        self.trt = require(package.replace("-", "_"), package)
        self.version: str = self.trt.__version__
        if not self.rtx and int(self.version.split(".")[0]) < 10:
            raise BackendError(f"TensorRT {self.version} is too old: install 10 or later")
        self.logger = _logger(self.trt)
        self._warned = False
        self.folder = Path(cache_dir) if cache_dir else default_cache()
        self.gpu = f"{cuda.gpu} {cuda.capability}" if cuda else "none"
        self._turing = cuda is not None and cuda.capability == _TURING
        # An engine of TensorRT for RTX suits a family of GPUs. Its kernels, cached apart, suit one.
        self.target = ("Turing" if self._turing else "Ampere and later") if self.rtx else self.gpu

    def checked(self, result: Any, failure: str) -> Any:
        """TensorRT reports a failure as None or False, and its cause to the logger."""
        causes, self.logger.errors = self.logger.errors, []
        if result is None or result is False:
            cause = re.sub(r"\s+", " ", "; ".join(causes))[:500] or "it gave no reason"
            raise BackendError(f"{self.package} {self.version} could not {failure}: {cause}")
        return result

    def path(self, graph_checksum: str, size: int) -> Path:
        return self._named(".engine", graph_checksum, self.target, size)

    def kernels_path(self, engine: Path) -> Path:
        return self._named(".kernels", engine.name, self.gpu)

    def _named(self, suffix: str, *key: object) -> Path:
        digest = hashlib.sha256(repr((self.package, self.version, *key)).encode()).hexdigest()
        return self.folder / f"{digest[:32]}{suffix}"

    def read(self, path: Path) -> bytes | None:
        """A cached file, if it is whole. TensorRT can crash on one that is not."""
        try:
            data, digest = path.read_bytes(), path.with_suffix(".sha256").read_bytes()
        except OSError:
            return None
        return data if hashlib.sha256(data).hexdigest().encode() == digest else None

    def write(self, path: Path, data: bytes) -> None:
        digest = hashlib.sha256(data).hexdigest().encode()
        try:
            for place, content in ((path, data), (path.with_suffix(".sha256"), digest)):
                with staged_file(place) as scratch:
                    scratch.write_bytes(content)
        except OSError as error:
            raise BackendError(
                f"the engine cache {self.folder} cannot be written ({error.strerror}): "
                "choose another with --cache-dir"
            ) from error

    def build(self, graph: Path, size: int) -> bytes:
        """An engine for exactly `size` images. Its precision is the graph's own."""
        trt, name = self.trt, graph.name
        log.debug("Building %s for batch %d with %s", name, size, self.package)
        try:
            builder = trt.Builder(self.logger)
        except TypeError:  # What its Python binding makes of a null builder.
            builder = None
        self.checked(builder, "start")
        # TensorRT 10 must be asked for strong typing. Later releases know nothing else.
        typed = getattr(trt.NetworkDefinitionCreationFlag, "STRONGLY_TYPED", None)
        flags = 0 if typed is None else 1 << int(typed)
        network = self.checked(builder.create_network(flags), "create a network")
        parser = trt.OnnxParser(network, self.logger)
        parsed = parser.parse(graph.read_bytes())
        self.logger.errors += [str(parser.get_error(i)) for i in range(parser.num_errors)]
        self.checked(parsed, f"parse {name}")
        if self.rtx and tuple(map(int, self.version.split(".")[:2])) < _RTX_WITH_INT8:
            self._convolve_in_float(network)
        config = self.checked(builder.create_builder_config(), "configure a build")
        config.clear_flag(trt.BuilderFlag.TF32)
        if self.rtx and self._turing:
            config.num_compute_capabilities = 1
            self.checked(
                config.set_compute_capability(trt.ComputeCapability.SM75, 0), "aim at Turing"
            )
        profile = self.checked(builder.create_optimization_profile(), "create a profile")
        for tensor in map(network.get_input, range(network.num_inputs)):
            if tensor.shape[0] == -1:
                shape = (size, *tuple(tensor.shape)[1:])
                profile.set_shape(tensor.name, shape, shape, shape)
        self.checked(config.add_optimization_profile(profile) >= 0, f"profile {name}")
        return bytes(
            self.checked(builder.build_serialized_network(network, config), f"build {name}")
        )

    def _convolve_in_float(self, network: Any) -> None:
        """Earlier releases of TensorRT for RTX fuse a quantised convolution and then find no
        kernel for it. A cast of its weights there and back stops the fusion.
        """
        trt = self.trt
        layers = [network.get_layer(index) for index in range(network.num_layers)]
        restored = {
            layer.get_output(0).name for layer in layers if layer.type == trt.LayerType.DEQUANTIZE
        }
        for layer in layers if restored else []:
            weights = layer.get_input(1) if layer.type == trt.LayerType.CONVOLUTION else None
            if weights is not None and weights.name in restored:
                for kind in (trt.float16, trt.float32):
                    weights = network.add_cast(weights, kind).get_output(0)
                layer.set_input(1, weights)
                if not self._warned:
                    log.warning(
                        "tensorrt-rtx %s has no INT8 convolutions, so it runs those of an int8 "
                        "graph in float: prefer fp16",
                        self.version,
                    )
                    self._warned = True
