"""The images in a request's body, read within bounds and kept in memory only.

A string in JSON is only ever decoded, and never taken as a path or an address.
"""

import asyncio
import base64
import codecs
import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager

import msgspec
from fastapi import HTTPException, Request
from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from mwr.errors import ImageError, OverloadedError, brief, first_line
from mwr.serve.limits import Limits

# All requests together hold at most this many bodies of the greatest size.
_BODIES = 8

Upload = tuple[str, bytes | ImageError]
"""A file's name, and its content or why it has none."""
_JSON = re.compile(rb"(\xef\xbb\xbf)?\s*[{\[]")
_DATA_URI = re.compile(r"\s*data:[^,]*;base64,", re.IGNORECASE)
_SHAPE = 'send {"image": "BASE64"} or {"images": ["BASE64", ...]}, and put parameters in the URL'
_LOST = (
    "the body was lost with the request's offer to upgrade: ask for HTTP/1.1, "
    "or run uvicorn with --http h11"
)
_PLAIN = bytes.maketrans(b"-_", b"+/")


class Uploads:
    """It is used on the event loop's thread alone."""

    def __init__(self, limits: Limits) -> None:
        self._limits, self._held = limits, 0

    @asynccontextmanager
    async def read(self, request: Request) -> AsyncIterator[list[Upload]]:
        """The request's bytes count against the bound until the block ends."""
        self._check_length(int(request.headers.get("content-length", 0)))
        body = bytearray()
        try:
            try:
                await asyncio.wait_for(self._fill(body, request), self._limits.timeout)
            except asyncio.TimeoutError:
                problem = f"the body did not arrive within {self._limits.timeout:g} seconds"
                raise HTTPException(408, problem, {"Connection": "close"}) from None
            if not body and _offers_upgrade_with_body(request):
                raise HTTPException(400, _LOST)
            if request.headers.get("content-type", "").lower().startswith("multipart/"):
                yield await self._files(request, bytes(body))
            elif is_json(body):
                yield images_in(body, self._limits.max_queue)
            else:
                yield [("body", bytes(body))]
        finally:
            self._held -= len(body)
            body.clear()

    async def _fill(self, body: bytearray, request: Request) -> None:
        async for part in request.stream():
            self._check_length(len(body) + len(part))
            if self._held + len(part) > _BODIES * self._limits.max_body:
                raise OverloadedError("too many large requests are in progress: try again shortly")
            body += part
            self._held += len(part)

    def _check_length(self, length: int) -> None:
        if length > self._limits.max_body:
            raise HTTPException(413, f"a request has at most {self._limits.max_body:,} bytes")

    async def _files(self, request: Request, body: bytes) -> list[Upload]:
        async def whole() -> AsyncGenerator[bytes, None]:
            yield body

        parser = MultiPartParser(request.headers, whole(), max_files=self._limits.max_queue)
        parser.spool_max_size = self._limits.max_body  # Or a large file would go to disk.
        try:
            form = await parser.parse()
        except (MultiPartException, FormParserError) as error:
            raise HTTPException(400, f"the form cannot be read: {first_line(error)}") from None
        files = [each for each in form.getlist("file") if isinstance(each, UploadFile)]
        if not files or len(files) < len(form.multi_items()):
            shape = "send each image as a file named 'file' (-F file=@photo.jpg), and nothing else"
            raise HTTPException(422, f"{shape}: parameters go in the URL")
        # The parser passes over a file that the body's end cuts short.
        if not body.rstrip().endswith(b"--"):
            raise HTTPException(400, "the form is cut: it lacks its closing boundary")
        return [(brief(each.filename or "file"), await each.read()) for each in files]


def _offers_upgrade_with_body(request: Request) -> bool:
    """In an app of the user's, uvicorn may parse with httptools, which drops such a body."""
    headers = request.headers
    has_body = "transfer-encoding" in headers or headers.get("content-length", "0") != "0"
    return "upgrade" in headers and has_body


class _Body(msgspec.Struct, forbid_unknown_fields=True):
    image: str | None = None
    images: list[str] = []


def is_json(body: bytearray) -> bool:
    """No image begins as JSON does, so the content's type need not be right."""
    return bool(_JSON.match(body))


def images_in(body: bytearray, most: int) -> list[tuple[str, bytes | ImageError]]:
    """Each with its place in the body as its name."""
    try:
        found = msgspec.json.decode(body.removeprefix(codecs.BOM_UTF8), type=_Body)
    except msgspec.ValidationError as error:
        raise HTTPException(422, f"{brief(str(error))}: {_SHAPE}") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise HTTPException(400, f"the JSON cannot be read: {brief(str(error))}") from None
    if (found.image is None) != bool(found.images):
        raise HTTPException(422, _SHAPE)
    if len(found.images) > most:
        raise HTTPException(400, f"a request has at most {most} images")
    if found.image is not None:
        return [("image", _decoded(found.image))]
    return [(f"images[{at}]", _decoded(each)) for at, each in enumerate(found.images)]


def _decoded(text: str) -> bytes | ImageError:
    """In either alphabet, with or without line breaks and padding."""
    start = prefix.end() if (prefix := _DATA_URI.match(text)) else 0
    letters = text[start:].encode().translate(_PLAIN, b" \t\r\n").rstrip(b"=")
    try:
        return base64.b64decode(letters + b"=" * (-len(letters) % 4), validate=True)
    except ValueError:
        return ImageError("it is neither base64 nor a data: URI of base64. No address is fetched")
