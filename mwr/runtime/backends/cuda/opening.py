"""Open a pipeline, and try again where another try can help."""

import logging
from dataclasses import replace

from mwr.bundle.manifest import Variant
from mwr.bundle.reader import Bundle
from mwr.errors import BackendError
from mwr.runtime.backends.cuda.layer import Cuda, version_text
from mwr.runtime.backends.cuda.pipeline import Pipeline, release, unload
from mwr.runtime.backends.cuda.plan import engine_sizes
from mwr.runtime.backends.cuda.runner import Runner
from mwr.runtime.backends.interface import Setup
from mwr.runtime.backends.options import RuntimeOptions
from mwr.runtime.backends.probe import ProbeError

log = logging.getLogger(__name__)


def open_pipeline(
    name: str, cuda: Cuda, runner: Runner, bundle: Bundle, variant: Variant, options: RuntimeOptions
) -> Pipeline:
    """Takes over `cuda` and `runner`, and closes them if it fails.

    Cached engines that fail the probe are built again. If a batch size does not load, as when
    memory runs out, the pipeline falls back on the smaller sizes.
    """
    versions = runner.versions | cuda.versions | {"CUDA driver": version_text(cuda.driver_version)}
    setup = Setup(name, f"cuda:{options.gpu}", variant.precision, cuda.gpu, versions)
    failures: list[str] = []
    try:
        while True:
            try:
                pipeline = Pipeline(setup, cuda, runner, bundle, variant, options)
                break
            except ProbeError:
                if not runner.reject():
                    raise
            except BackendError as error:
                if options.max_batch == 1:
                    raise
                failures.append(f"those of {options.max_batch} did not load: {error}")
                options = replace(options, max_batch=engine_sizes(options.max_batch)[-2])
            unload(cuda, runner)
    except BaseException:
        release(cuda, runner)
        raise
    if failures:
        log.warning("Running batches of at most %d, since %s", options.max_batch, failures[-1])
    return pipeline
