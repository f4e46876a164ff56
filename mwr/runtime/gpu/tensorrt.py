"""Run a bundle's graphs as TensorRT engines."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mwr.errors import BackendError
from mwr.runtime.bundle import Bundle
from mwr.runtime.gpu.engines import Engines
from mwr.runtime.gpu.runner import Buffer

log = logging.getLogger(__name__)


@dataclass
class _Loaded:
    path: Path
    cached: bool
    engine: Any
    context: Any = None
    config: Any = None
    kernels: Any = None

    def free(self) -> None:
        """Each of these must outlive the one before it."""
        self.context = None
        self.config = None
        self.kernels = None
        self.engine = None


class TensorRtRunner:
    recordable = True

    def __init__(self, bundle: Bundle, engines: Engines) -> None:
        self.bundle, self.engines = bundle, engines
        self.versions = {engines.package: engines.version}
        self._runtime: Any = None
        self._unproven: list[_Loaded] = []
        self._proven: list[_Loaded] = []
        self._distrusted: set[Path] = set()

    def bind(
        self, graph: str, inputs: Mapping[str, Buffer], outputs: Mapping[str, Buffer], stream: int
    ) -> Callable[[], None]:
        checked = self.engines.checked
        batch_name, batch = next(iter(inputs.items()))
        loaded = self._load(graph, batch.shape[0])
        self._unproven.append(loaded)
        loaded.context = checked(self._context(loaded), f"create a context for {graph}")
        checked(loaded.context.set_input_shape(batch_name, batch.shape), f"shape {graph}")
        for name, buffer in {**inputs, **outputs}.items():
            fits = tuple(loaded.context.get_tensor_shape(name)) == buffer.shape
            checked(fits, f"give {name} of {graph} the shape {buffer.shape}")
            checked(loaded.context.set_tensor_address(name, buffer.address), f"bind {name}")

        def run() -> None:
            checked(loaded.context.execute_async_v3(stream), f"run {graph}")

        return run

    def _load(self, graph: str, size: int) -> _Loaded:
        engines = self.engines
        if self._runtime is None:
            try:
                self._runtime = engines.trt.Runtime(engines.logger)
            except TypeError:  # What its Python binding makes of a null runtime.
                engines.checked(None, "start")
        path = engines.path(self.bundle.manifest.checksums[graph], size)
        runtime: Any = self._runtime
        data = None if path in self._distrusted else engines.read(path)
        if data and (engine := runtime.deserialize_cuda_engine(data)) is not None:
            return _Loaded(path, True, engine)
        log.info("Building %s for batch %d; mwr build does this ahead", graph, size)
        data = engines.build(self.bundle.file(graph), size)
        engine = engines.checked(runtime.deserialize_cuda_engine(data), f"load {graph}")
        self._keep(path, data)
        return _Loaded(path, False, engine)

    def _context(self, loaded: _Loaded) -> Any:
        engines = self.engines
        if not engines.rtx:
            return loaded.engine.create_execution_context()
        # TensorRT for RTX compiles its kernels with the context, unless it has them from before.
        loaded.config = engines.checked(loaded.engine.create_runtime_config(), "configure a run")
        loaded.kernels = engines.checked(loaded.config.create_runtime_cache(), "cache kernels")
        if loaded.cached and (data := engines.read(engines.kernels_path(loaded.path))):
            loaded.kernels.deserialize(data)  # If it refuses them, they are compiled again.
        engines.checked(loaded.config.set_runtime_cache(loaded.kernels), "cache kernels")
        # A kernel that arrived later, in the background, would miss the recorded graph.
        eager = engines.trt.DynamicShapesKernelSpecializationStrategy.EAGER
        loaded.config.dynamic_shapes_kernel_specialization_strategy = eager
        return loaded.engine.create_execution_context(loaded.config)

    def _keep(self, path: Path, data: bytes) -> None:
        try:
            self.engines.write(path, data)
        except BackendError as error:
            log.warning("The next start will be slow too, since %s", error)

    def accept(self) -> None:
        for loaded in self._unproven:
            if loaded.kernels is not None and (data := loaded.kernels.serialize()) is not None:
                path = self.engines.kernels_path(loaded.path)
                if self.engines.read(path) != bytes(data):
                    self._keep(path, bytes(data))
        self._proven += self._unproven
        self._unproven = []

    def reject(self) -> bool:
        rejected, self._unproven = self._unproven, []
        for loaded in rejected:
            loaded.free()
            self._distrusted.add(loaded.path)
        return any(loaded.cached for loaded in rejected)

    def close(self) -> None:
        for loaded in self._unproven + self._proven:
            loaded.free()
        self._runtime = None
