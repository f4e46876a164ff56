"""`build`: TensorRT engines, ahead of first use."""

from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mwr.bundle.reader import Bundle
from mwr.bundle.thin.completing import open_whole
from mwr.errors import BackendError, InputError, MissingExtraError
from mwr.files import PathLike
from mwr.progress import progress
from mwr.runtime.backends.cuda.faces.plan import FacePlan
from mwr.runtime.backends.cuda.plan import plan_encoders
from mwr.runtime.backends.interface import NoGpuError
from mwr.runtime.backends.tensorrt import backend as tensorrt
from mwr.runtime.backends.tensorrt.builder import build_engine, build_settings
from mwr.runtime.backends.tensorrt.cache import EngineCache
from mwr.runtime.backends.tensorrt.library import Library
from mwr.runtime.crops import finds_faces
from mwr.runtime.options import BuildOptions


@dataclass(frozen=True)
class Built:
    """What `build` made."""

    backend: str
    target: str
    """The GPU, or the family of GPUs, that the engines are for."""
    engines: list[Path]
    new: int
    """How many of them were not in the cache."""
    probed: bool
    """Whether a GPU was there to run them on the bundle's probe."""

    def __str__(self) -> str:
        check = "Each reproduced the probe" if self.probed else "No GPU here: first use probes them"
        return (
            f"Built {self.new} engines with {self.backend} for {self.target}, and found "
            f"{len(self.engines) - self.new} cached, in {self.engines[0].parent}\n{check}."
        )


def build(
    bundle: PathLike, device: str = "auto", *, out: PathLike | None = None, **runtime: Any
) -> Built:
    """Build every TensorRT engine that a `Predictor` needs, so that it starts quickly.

    With `precision="auto"` it builds each precision that `auto` could take. `out` is a folder to
    ship the engines in, which a `Predictor` reads as its `cache_dir`. The other keywords are the
    `BuildOptions`.
    """
    options = BuildOptions(device=device, **runtime)
    if out and options.cache_dir:
        raise InputError("--out takes the place of the cache: leave out --cache-dir")
    options = replace(options, cache_dir=out or options.cache_dir)
    names = [entry.name for entry in options.candidates() if entry.module == tensorrt.__name__]
    if not names:
        raise InputError("engines are for TensorRT on a GPU: ONNX Runtime needs no build")
    source, reasons = open_whole(bundle, options.cache_dir), []
    source.check_precision(options.precision)
    source.verify()
    for name in names:
        try:
            return _build(source, options, name)
        except (BackendError, MissingExtraError) as error:
            reasons.append(f"{name}: {error}")
    raise BackendError("\n  ".join(["no engines could be built:", *reasons]))


def _build(bundle: Bundle, options: BuildOptions, name: str) -> Built:
    new, cuda, timings = 0, None, bytearray()
    faces = finds_faces(bundle.manifest, options.faces, False, video=True)
    with ExitStack() as stack:
        try:
            cuda = tensorrt.cuda_for(name, options)
            stack.callback(cuda.close)
            stack.enter_context(cuda.current())
        except (NoGpuError, MissingExtraError):
            if name != "tensorrt-rtx" or options.device != "auto":
                raise
        library = Library(name)
        settings = build_settings(library, cuda)
        cache = EngineCache(options.cache_dir, library, settings)
        variants = tensorrt.usable_variants(library, bundle, options.precision)
        plans = [p for each in variants for p in plan_encoders(bundle, each, options.max_batch)]
        wanted = [graph for plan in plans for graph in plan.graphs]
        wanted += FacePlan(bundle.manifest.preprocessing.size, options.detector_file).graphs * faces
        graphs = {cache.engine_path(graph): graph for graph in wanted}
        for path, graph in progress(graphs.items(), "engines"):
            if cache.read(path) is None:
                cache.write(path, build_engine(library, settings, graph, timings))
                new += 1
    for variant in variants if cuda else []:
        opened = tensorrt.open_backend(name, bundle, replace(options, precision=variant.precision))
        with closing(opened):
            if faces and variant is variants[0] and not opened.detector(options.detector_file):
                raise BackendError("its engines for faces do not work here")
        if opened.max_batch < options.max_batch:
            raise BackendError(f"not every engine loads here: use --max-batch {opened.max_batch}")
    return Built(name, settings.target, list(graphs), new, cuda is not None)
