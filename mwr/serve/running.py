"""`serve` and `create_app`. FastAPI is imported when they are called."""

import logging
import os
import socket
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from mwr.errors import InputError, MissingExtraError, require
from mwr.files import PathLike
from mwr.runtime.predictor import Predictor
from mwr.serve.limits import GRACE, Limits

log = logging.getLogger(__name__)
API_KEY = "MWR_API_KEY"


def create_app(
    bundle: PathLike | Predictor,
    *,
    images: PathLike | None = None,
    api_key: str | None = None,
    allow_origin: str | Sequence[str] = (),
    **options: Any,
) -> Any:
    """The FastAPI app of `mwr serve`, loaded and warm, to run or to mount in another.

    `images` is the folder of the references' pictures. `api_key` defaults to `$MWR_API_KEY`.
    `allow_origin` has the other sites whose pages may call it. `app.state.batcher` is its
    `Batcher`, and `app.state.check_key` a dependency that asks for the key on a route of yours.
    An app that is run closes itself. One that is mounted gets no such notice, so call
    `app.state.close()`. A `Predictor` that you pass stays open.
    The other keywords are the `Limits` and the `PredictorOptions`.
    """
    for module in ("fastapi", "prometheus_client", "python_multipart"):
        require(module, "serve")
    from mwr.serve.app import make_app

    limits = Limits.take(options)
    if images and not os.path.isdir(images):
        raise InputError(f"--images needs a folder, and {images} is none")
    if isinstance(bundle, Predictor) and options:
        raise InputError(f"give {', '.join(options)} to the Predictor, or a bundle in its place")
    with ExitStack() as stack:
        if not isinstance(bundle, Predictor):
            bundle = stack.enter_context(Predictor(bundle, **options))
        with suppress(MissingExtraError):  # A request for faces then gets the error.
            bundle.face_finder()
        key = os.environ.get(API_KEY) if api_key is None else api_key
        origins = [allow_origin] if isinstance(allow_origin, str) else allow_origin
        return make_app(bundle, limits, Path(images) if images else None, key, origins, stack)


def serve(
    bundle: PathLike,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    images: PathLike | None = None,
    allow_origin: str | Sequence[str] = (),
    grace: float = GRACE,
    **options: Any,
) -> None:
    """Serve a bundle over HTTP until SIGTERM or Ctrl-C.

    The requests in progress then have `grace` seconds to finish, and the rest are answered with
    503. Port 0 takes a free one. The address goes to the log.
    """
    require("uvicorn", "serve")
    if not grace >= 0:
        raise InputError(f"--grace must be at least 0, not {grace}")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error}") from error
    with listener:
        # Connections inherit this. Without it a reply's body waits 40 ms behind its head.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        app = create_app(bundle, images=images, allow_origin=allow_origin, **options)
        address, port = listener.getsockname()[:2]
        if not address.startswith(("127.", "::1")) and not os.environ.get(API_KEY):
            log.warning("Anyone who can reach this machine can use the server: set %s", API_KEY)
        log.info("Serving at http://%s:%d/", f"[{host}]" if ":" in host else host, port)
        from mwr.serve.stopping import Server

        try:
            Server(app, grace).run([listener])
        finally:
            app.state.close()
