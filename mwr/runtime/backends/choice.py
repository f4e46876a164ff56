"""Which backend runs a bundle: the one asked for, or the fastest that works."""

import logging

from mwr.bundle.reader import Bundle
from mwr.errors import BackendError, MissingExtraError
from mwr.runtime.backends.interface import Backend, NoGainError, NoGpuError
from mwr.runtime.backends.options import RuntimeOptions

log = logging.getLogger(__name__)


def choose_backend(bundle: Bundle, options: RuntimeOptions) -> Backend:
    bundle.check_precision(options.precision)
    candidates, reasons = options.candidates(), []
    for entry in candidates:
        try:
            backend: Backend = entry.load().open_backend(entry.name, bundle, options)
        except (BackendError, MissingExtraError) as error:
            reason = f"{entry}: {error}"
            reasons += [reason] * (not isinstance(error, NoGainError))
            # A missing package or GPU is ordinary. A backend that is there and fails is news.
            absent = isinstance(error, MissingExtraError | NoGpuError | NoGainError)
            if entry != candidates[-1]:
                level = logging.DEBUG if absent else logging.WARNING
                log.log(level, "Passing over %s", reason)
        else:
            log.info("Running %s", backend.setup)
            return backend
    if len(reasons) == 1:
        raise BackendError(reasons[0])
    raise BackendError("\n  ".join([f"no backend works for --device {options.device}:", *reasons]))
