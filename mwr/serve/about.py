"""What `/info` says, and the header that tells a client when that has changed."""

import hashlib
from dataclasses import asdict
from importlib.util import find_spec
from typing import Any

import msgspec
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mwr.bundle.info import bundle_info
from mwr.runtime.predictor import Predictor
from mwr.serve.limits import Limits
from mwr.version import __version__

MODEL_HEADER = "MWR-Model"


def about(model: Predictor, limits: Limits, reference_pictures: int) -> dict[str, Any]:
    manifest = model.manifest
    found = {
        "mwr-deploy": __version__,
        "name": model.bundle.path.stem,
        "model": hashlib.sha256(repr(manifest).encode()).hexdigest()[:16],
        "bundle": bundle_info(model.bundle),
        "ranks": model.ranks,
        "average_circles": manifest.method.average_circles,
        "setup": asdict(model.setup),
        "limits": asdict(limits),
        "reference_pictures": reference_pictures,
        "heic": find_spec("pillow_heif") is not None,
    }
    return dict(msgspec.to_builtins(found))


class NameModel:
    """Middleware. Each reply says which bundle gave it, since a restart can bring another."""

    def __init__(self, app: ASGIApp, model: str) -> None:
        self._app, self._model = app, model

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def named(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)[MODEL_HEADER] = self._model
            await send(message)

        await self._app(scope, receive, named)
