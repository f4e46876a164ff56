"""Which other sites' pages may call the server."""

import re
from collections.abc import Awaitable, Callable, Sequence

from fastapi import FastAPI, HTTPException, Request
from fastapi.middleware.cors import CORSMiddleware

from mwr.errors import InputError, brief
from mwr.serve.about import MODEL_HEADER

_ORIGIN = re.compile(r"[a-z][a-z\d+.-]*://([a-z\d._-]+|\[[a-f\d:]+\])(:\d+)?")


def allow_origins(app: FastAPI, given: Sequence[str]) -> Callable[..., Awaitable[None]]:
    """Let those sites read the app's replies. The dependency that it returns refuses all others."""
    origins = [_as_sent(each) for each in given]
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


def _as_sent(given: str) -> str:
    """In the form that a browser's `Origin` header has."""
    origin = given.strip().lower().removesuffix("/")
    if origin != "*" and not _ORIGIN.fullmatch(origin):
        raise InputError(
            "--allow-origin takes a scheme and a host with no path, such as "
            f"https://app.example.com or http://localhost:3000, not '{brief(given)}'"
        )
    return origin.removesuffix({"http": ":80", "https": ":443"}.get(origin.partition(":")[0], ""))
