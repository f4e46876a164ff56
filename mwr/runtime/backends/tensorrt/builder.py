"""Build an engine from a graph. Its precision is the graph's own."""

import logging
from dataclasses import dataclass
from typing import Any

from mwr.runtime.backends.cuda.layer import Cuda
from mwr.runtime.backends.cuda.plan import Graph
from mwr.runtime.backends.tensorrt.library import Library

log = logging.getLogger(__name__)

_TURING = (7, 5)


@dataclass(frozen=True)
class BuildSettings:
    """All that shapes an engine besides its graph and TensorRT's release, for the cache's key."""

    target: str
    """The GPU, or for TensorRT for RTX the family of GPUs."""
    network_flags: tuple[str, ...]
    set_flags: tuple[str, ...]
    cleared_flags: tuple[str, ...]
    capability: str | None
    float_convolutions: bool


def build_settings(library: Library, cuda: Cuda | None) -> BuildSettings:
    """`cuda` is the GPU to build for. TensorRT for RTX can do without one."""
    # TensorRT for RTX leaves Turing out unless it is asked for.
    turing = library.rtx and cuda is not None and cuda.capability == _TURING
    family = "Turing" if turing else "Ampere and later"
    # TensorRT 10 must be asked for strong typing. Later releases know nothing else.
    asks_for_types = hasattr(library.trt.NetworkDefinitionCreationFlag, "STRONGLY_TYPED")
    return BuildSettings(
        target=family if library.rtx or cuda is None else f"{cuda.gpu} {cuda.capability}",
        network_flags=("STRONGLY_TYPED",) * asks_for_types,
        # Without it TensorRT for RTX may allocate while it runs, which a capture does not allow.
        set_flags=("REQUIRE_USER_ALLOCATION",) * library.rtx,
        cleared_flags=("TF32",),
        capability="SM75" if turing else None,
        float_convolutions=not library.has_int8_convolutions,
    )


def build_engine(
    library: Library, settings: BuildSettings, graph: Graph, timings: bytearray
) -> bytes:
    """`timings` is TensorRT's timing cache: what earlier builds measured of their kernels.

    This build adds to it. TensorRT for RTX measures nothing.
    """
    trt, checked = library.trt, library.checked
    log.debug("Building %s with %s", graph, library)
    builder = library.create(trt.Builder)
    kinds = trt.NetworkDefinitionCreationFlag
    flags = sum(1 << int(getattr(kinds, name)) for name in settings.network_flags)
    network = checked(builder.create_network(flags), "create a network")
    parser = trt.OnnxParser(network, library.logger)
    parsed = parser.parse(graph.path.read_bytes())
    library.logger.errors += [str(parser.get_error(i)) for i in range(parser.num_errors)]
    checked(parsed, f"parse {graph.path.name}")
    if settings.float_convolutions:
        _convolve_in_float(trt, network)
    config = checked(builder.create_builder_config(), "configure a build")
    for name in settings.set_flags:
        config.set_flag(getattr(trt.BuilderFlag, name))
    for name in settings.cleared_flags:
        config.clear_flag(getattr(trt.BuilderFlag, name))
    if settings.capability:
        config.num_compute_capabilities = 1
        capability = getattr(trt.ComputeCapability, settings.capability)
        checked(config.set_compute_capability(capability, 0), f"aim at {settings.target}")
    profile = checked(builder.create_optimization_profile(), "create a profile")
    for name, shape in graph.shapes:
        profile.set_shape(name, shape, shape, shape)
    checked(config.add_optimization_profile(profile) >= 0, f"profile {graph}")
    if not library.rtx:
        measured = checked(config.create_timing_cache(bytes(timings)), "read its timings")
        checked(config.set_timing_cache(measured, False), "use its timings")
    engine = bytes(checked(builder.build_serialized_network(network, config), f"build {graph}"))
    if not library.rtx:
        timings[:] = bytes(checked(config.get_timing_cache().serialize(), "keep its timings"))
    return engine


def _convolve_in_float(trt: Any, network: Any) -> None:
    """Earlier releases of TensorRT for RTX fuse a quantised convolution and then find no kernel
    for it. A cast of its weights there and back stops the fusion.
    """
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
