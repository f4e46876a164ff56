"""Run graphs as TensorRT engines."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from mwr.errors import BackendError
from mwr.runtime.backends.cuda.plan import Graph
from mwr.runtime.backends.cuda.runner import Buffer
from mwr.runtime.backends.tensorrt.builder import BuildSettings, build_engine
from mwr.runtime.backends.tensorrt.cache import EngineCache
from mwr.runtime.backends.tensorrt.library import Library

log = logging.getLogger(__name__)


class TensorRtRunner:
    """`kernels` is the file for the kernels that TensorRT for RTX compiles with each context.

    All the engines share them, so encoders of one architecture are compiled once.
    """

    capturable = True

    def __init__(
        self, library: Library, settings: BuildSettings, cache: EngineCache, kernels: Path
    ) -> None:
        self.library, self.settings, self.cache = library, settings, cache
        self.versions = {library.package: library.version}
        self._kernels_path = kernels
        self._runtime: Any = None
        self._kernels: Any = None
        self._engines: dict[Graph, Any] = {}
        self._rejected: list[Any] = []
        self._configs: list[Any] = []
        self._contexts: list[Any] = []
        self._unproven: set[Path] = set()
        """The cached files in use that no probe has covered yet."""
        self._distrusted: set[Path] = set()
        self._can_write, self._timings = True, bytearray()

    def load(self, graph: Graph) -> int:
        if graph not in self._engines:
            self._engines[graph] = self._engine(graph)
        return int(self._engines[graph].device_memory_size_v2)

    def bind(
        self,
        graph: Graph,
        inputs: Mapping[str, Buffer],
        outputs: Mapping[str, Buffer],
        scratch: Buffer,
        stream: int,
    ) -> Callable[[], None]:
        checked, index = self.library.checked, len(self._contexts)
        # Only the list holds a context, and never a traceback, so `unload` really destroys it.
        self._contexts.append(checked(self._context(graph), f"create a context for {graph}"))
        self._contexts[index].set_device_memory(scratch.address, scratch.nbytes)
        for name, shape in graph.shapes:
            checked(self._contexts[index].set_input_shape(name, shape), f"shape {graph}")
        for name, buffer in {**inputs, **outputs}.items():
            fits = tuple(self._contexts[index].get_tensor_shape(name)) == buffer.shape
            checked(fits, f"give {name} of {graph} the shape {buffer.shape}")
            checked(self._contexts[index].set_tensor_address(name, buffer.address), f"bind {name}")
        return partial(self._run, index, stream, f"run {graph}")

    def _run(self, index: int, stream: int, what: str) -> None:
        self.library.checked(self._contexts[index].execute_async_v3(stream), what)

    def _engine(self, graph: Graph) -> Any:
        if self._runtime is None:
            self._runtime = self.library.create(self.library.trt.Runtime)
        path = self.cache.engine_path(graph)
        data = self._read(path)
        if data and (engine := self._runtime.deserialize_cuda_engine(data)) is not None:
            return engine
        log.info("Building %s; mwr build does this ahead", graph)
        data = build_engine(self.library, self.settings, graph, self._timings)
        self._write(path, data)
        return self.library.checked(self._runtime.deserialize_cuda_engine(data), f"load {graph}")

    def _context(self, graph: Graph) -> Any:
        trt, checked = self.library.trt, self.library.checked
        shared_scratch = trt.ExecutionContextAllocationStrategy.USER_MANAGED
        if not self.library.rtx:
            return self._engines[graph].create_execution_context(shared_scratch)
        config = checked(self._engines[graph].create_runtime_config(), "configure a run")
        self._configs.append(config)
        config.set_execution_context_allocation_strategy(shared_scratch)
        # A kernel that arrived later, in the background, would miss the captured graph.
        eager = trt.DynamicShapesKernelSpecializationStrategy.EAGER
        config.dynamic_shapes_kernel_specialization_strategy = eager
        if self._kernels is None:
            self._kernels = checked(config.create_runtime_cache(), "cache kernels")
            if data := self._read(self._kernels_path):
                self._kernels.deserialize(data)  # If it refuses them, they are compiled again.
        checked(config.set_runtime_cache(self._kernels), "cache kernels")
        return self._engines[graph].create_execution_context(config)

    def _read(self, path: Path) -> bytes | None:
        data = None if path in self._distrusted else self.cache.read(path)
        if data:
            self._unproven.add(path)
        return data

    def _write(self, path: Path, data: bytes) -> None:
        try:
            if self._can_write:
                self.cache.write(path, data)
        except BackendError as error:
            log.warning("The next start will be slow too, since %s", error)
            self._can_write = False

    def accept(self) -> None:
        self._unproven &= {self._kernels_path}  # The next encoder uses those too.
        data = None if self._kernels is None else self._kernels.serialize()
        if data is not None and self.cache.read(self._kernels_path) != bytes(data):
            self._write(self._kernels_path, bytes(data))

    def reject(self) -> bool:
        self._distrusted |= self._unproven
        for graph in [*self._engines]:
            if self.cache.engine_path(graph) in self._unproven:
                self._rejected.append(self._engines.pop(graph))  # Its contexts still need it.
        self._timings.clear()  # They would choose the same kernels again.
        return bool(self._unproven)

    def unload(self) -> None:
        """Each of these must outlive the one before it."""
        self._contexts.clear()
        self._configs.clear()
        self._kernels = None
        self._engines.clear()
        self._rejected.clear()
        self._runtime = None
        self._unproven.clear()
