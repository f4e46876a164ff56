"""Join a Ray cluster, or start one that keeps to this machine."""

import logging
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout

from mwr.errors import BackendError, first_line, require

# Despite its name, a 0 here binds a cluster to loopback on any system. Ray reads it on import.
_MULTI_NODE = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"


@contextmanager
def connect(address: str) -> Iterator[None]:
    """Join the cluster at `address`, or with "local" start one. An app's own connection stays."""
    with ExitStack() as connection:
        with ExitStack() as start_up:
            if address == "local":
                environment = _local_environment(connection.enter_context(socket.socket()))
                for name, value in environment.items():
                    start_up.callback(_restore, name, os.environ.get(name))
                    os.environ[name] = value
            ray = require("ray", "ray")
            if not ray.is_initialized():
                connection.callback(ray.shutdown)
                start_up.enter_context(redirect_stdout(sys.stderr))
                _start(address)
        yield


def _restore(name: str, value: str | None) -> None:
    del os.environ[name]
    os.environ.update({} if value is None else {name: value})


def _local_environment(dead_end: socket.socket) -> dict[str, str]:
    """What Ray's processes inherit.

    Even with usage reports off, one of them asks cloud providers' metadata addresses about the
    machine, and no option stops it. So their HTTP proxy is a port that we hold and never open.
    """
    dead_end.bind(("127.0.0.1", 0))
    return {
        _MULTI_NODE: "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "http_proxy": f"http://127.0.0.1:{dead_end.getsockname()[1]}",
        "no_proxy": "127.0.0.1,localhost",
    }


def _start(address: str) -> None:
    ray, local = require("ray", "ray"), address == "local"
    if local and ray._private.ray_constants.ENABLE_RAY_CLUSTER:
        raise BackendError(
            "Ray was imported already, so its local cluster would be open to the network: "
            f"set {_MULTI_NODE}=0 before that import, or call ray.init() yourself"
        )
    options = {"include_dashboard": False} if local else {}
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise BackendError(f"no Ray cluster at {address}: {first_line(error)}") from error
