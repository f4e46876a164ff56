"""TensorRT's entry in the registry."""

import logging
from contextlib import closing
from importlib.util import find_spec

from mwr.bundle.manifest import Variant
from mwr.bundle.reader import Bundle
from mwr.errors import BackendError, MissingExtraError, is_installed
from mwr.runtime.backends.cuda.layer import Cuda, open_cuda
from mwr.runtime.backends.cuda.opening import open_pipeline
from mwr.runtime.backends.interface import Backend
from mwr.runtime.backends.options import RuntimeOptions
from mwr.runtime.backends.tensorrt.builder import build_settings
from mwr.runtime.backends.tensorrt.cache import EngineCache
from mwr.runtime.backends.tensorrt.library import Library, module_name
from mwr.runtime.backends.tensorrt.runner import TensorRtRunner

log = logging.getLogger(__name__)

FASTEST = ("fp16", "int8", "fp32")


def describe(name: str, options: RuntimeOptions) -> str:
    with closing(cuda_for(name, options)) as cuda:
        return f"{Library(name).version} on {cuda.gpu}"


def open_backend(name: str, bundle: Bundle, options: RuntimeOptions) -> Backend:
    cuda = cuda_for(name, options)
    try:
        library = Library(name)
        variant = usable_variants(library, bundle, options.precision)[0]
        settings = build_settings(library, cuda)
        cache = EngineCache(options.cache_dir, library, settings)
        # An engine of TensorRT for RTX suits a family of GPUs, and its kernels suit one.
        checksums = [bundle.manifest.checksums[file] for file in variant.files]
        kernels = cache.path(".kernels", cuda.gpu, cuda.capability, checksums)
    except BaseException:
        cuda.close()
        raise
    runner = TensorRtRunner(library, settings, cache, kernels)
    return open_pipeline(name, cuda, runner, bundle, variant, options)


def cuda_for(name: str, options: RuntimeOptions) -> Cuda:
    # Without importing TensorRT, which is slow and is wasted where there is no GPU.
    if not find_spec(module_name(name)):
        raise MissingExtraError(f"it is not installed: install mwr-deploy[{name}]")
    return open_cuda(
        options.gpu, options.cuda_layer, name if is_installed(f"{name}-cu13") else None
    )


def usable_variants(library: Library, bundle: Bundle, precision: str) -> list[Variant]:
    """The fastest first, and at least one."""
    variants = bundle.variants("cuda", precision, FASTEST)
    if library.has_int8_convolutions:
        return variants
    slow = f"{library} has no INT8 convolutions, so it runs int8 in FP32, slower than fp16"
    if precision == "int8":
        log.warning("%s", slow)
        return variants
    if others := [variant for variant in variants if variant.precision != "int8"]:
        return others
    raise BackendError(f"{slow}: export the bundle with fp16, or ask for --precision int8")
