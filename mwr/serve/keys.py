"""The API key."""

import hmac
from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPBearer

from mwr.errors import InputError

# It puts the key in the schema. Its own reading of the header would cut some UTF-8 short.
_Bearer = Annotated[object, Depends(HTTPBearer(auto_error=False))]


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
