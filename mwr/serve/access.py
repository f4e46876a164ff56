"""Who may call the server: its API key, and the other sites whose pages it allows."""

import hmac
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated

from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.middleware.cors import CORSMiddleware
from fastapi.security import HTTPBearer

from mwr.errors import InputError, brief
from mwr.serve.about import MODEL_HEADER

# It puts the key in the schema. Its own reading of the header would cut some UTF-8 short.
_Bearer = Annotated[object, Depends(HTTPBearer(auto_error=False))]
_ORIGIN = re.compile(r"[a-z][a-z\d+.-]*://([a-z\d._-]+|\[[a-f\d:]+\])(:\d+)?")


def key_check(key: str | None) -> Callable[..., Awaitable[None]]:
    """A dependency that answers 401 to a request without the key. With no key it passes all."""
    if not key:
        return _no_check
    forms = _as_sent(key)

    async def check(request: Request, _: _Bearer) -> None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        given = (token * (scheme.lower() == "bearer"), request.headers.get("x-api-key", ""))
        sent = (each.encode("latin-1").strip() for each in given)
        if not any(hmac.compare_digest(each, form) for each in sent for form in forms):
            problem = "send the server's API key, as 'Authorization: Bearer KEY'"
            raise HTTPException(401, problem, {"WWW-Authenticate": "Bearer"})

    return check


async def _no_check() -> None:
    pass


def _as_sent(key: str) -> set[bytes]:
    """The bytes that stand for the key in a header, less what a text file puts around it."""
    if not (key := key.lstrip("\N{BYTE ORDER MARK}").strip()):
        raise InputError("the API key is only white space: give a key, or none at all")
    if not key.isprintable():
        raise InputError(
            "the API key has a line break or another character that no client can send"
        )
    # curl sends UTF-8. Python's and JavaScript's clients send Latin-1.
    return {key.encode(), key.encode("latin-1" if max(key) <= "\xff" else "utf-8")}


def allow_origins(app: FastAPI, given: Sequence[str]) -> Callable[..., Awaitable[None]]:
    """Let those sites read the app's replies. The dependency that it returns refuses all others."""
    origins = [_as_origin(each) for each in given]
    if origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=("GET", "HEAD", "POST"),
            allow_headers=("Authorization", "X-API-Key"),
            expose_headers=("Retry-After", MODEL_HEADER),
        )

    # A browser only hides the reply from another site, which could still set the server to work.
    async def check(request: Request) -> None:
        foreign = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if foreign and not {"*", request.headers.get("origin")}.intersection(origins):
            raise HTTPException(403, "that site may not call this server: see --allow-origin")

    return check


def _as_origin(given: str) -> str:
    """In the form that a browser's `Origin` header has."""
    origin = given.strip().lower().removesuffix("/")
    if origin != "*" and not _ORIGIN.fullmatch(origin):
        raise InputError(
            "--allow-origin takes a scheme and a host with no path, such as "
            f"https://app.example.com or http://localhost:3000, not '{brief(given)}'"
        )
    return origin.removesuffix({"http": ":80", "https": ":443"}.get(origin.partition(":")[0], ""))
