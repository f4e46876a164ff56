"""The TensorRT module, and its way of reporting a failure."""

import logging
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from mwr.errors import BackendError, require

log = logging.getLogger(__name__)

# The first that can share scratch memory between contexts by the calls that we use.
_OLDEST = (10, 1)
_RTX_WITH_INT8 = (1, 7)


def module_name(package: str) -> str:
    return package.replace("-", "_")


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


class Library:
    """`package` is `tensorrt` or `tensorrt-rtx`."""

    def __init__(self, package: str) -> None:
        self.package, self.rtx = package, package == "tensorrt-rtx"
        self.trt = require(module_name(package), package)
        self.version: str = self.trt.__version__
        release = tuple(map(int, self.version.split(".")[:2]))
        if not self.rtx and release < _OLDEST:
            raise BackendError(f"TensorRT {self.version} is too old: install 10.3 or later")
        self.has_int8_convolutions = not self.rtx or release >= _RTX_WITH_INT8
        self.logger = _logger(self.trt)

    def __str__(self) -> str:
        return f"{self.package} {self.version}"

    def checked(self, result: Any, failure: str) -> Any:
        """TensorRT reports a failure as None or False, and its cause to the logger."""
        causes, self.logger.errors = self.logger.errors, []
        if result is None or result is False:
            cause = re.sub(r"\s+", " ", "; ".join(causes))[:500] or "it gave no reason"
            raise BackendError(f"{self} could not {failure}: {cause}")
        return result

    def create(self, kind: Callable[[Any], Any]) -> Any:
        """A `Builder` or a `Runtime`."""
        try:
            return kind(self.logger)
        except TypeError:  # What its Python binding makes of a null pointer.
            return self.checked(None, "start")
