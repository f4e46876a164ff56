"""How a failure is answered: with a status, and a `detail` of one sentence."""

import json
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.requests import ClientDisconnect

from mwr.errors import ImageError, InputError, OverloadedError, brief
from mwr.serve.schema import Parameters
from mwr.serve.wording import for_client

RETRY = {"Retry-After": "1"}
_CLIENT_LEFT = 499
"""No one reads this status but the metrics. It is nginx's number for the same thing."""


def json_reply(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """In ASCII, as `mwr predict` writes it, which can hold any file's name."""
    return Response(json.dumps(content), status, headers, "application/json")


def explain_errors(app: FastAPI) -> None:
    @app.exception_handler(OverloadedError)
    async def overloaded(_: Request, error: OverloadedError) -> Response:
        return json_reply({"detail": str(error)}, 503, RETRY)

    @app.exception_handler(ImageError)
    async def lost_picture(_: Request, error: ImageError) -> Response:
        return json_reply({"detail": str(error)}, 404)

    @app.exception_handler(InputError)
    async def wrong_option(_: Request, error: InputError) -> Response:
        return json_reply({"detail": for_client(error)}, 422)

    @app.exception_handler(ClientDisconnect)
    async def left(_: Request, error: ClientDisconnect) -> Response:
        return Response(status_code=_CLIENT_LEFT)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        why = first["msg"]
        if first["type"] == "extra_forbidden":
            why = f"there is no such parameter, only {', '.join(Parameters.model_fields)}"
        return json_reply({"detail": f"{brief(str(first['loc'][-1]))}: {why}"}, 422)
