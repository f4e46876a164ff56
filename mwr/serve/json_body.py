"""Images in a JSON body. A string is only ever decoded, and never taken as a path or an address."""

import base64
import codecs
import re

import msgspec
from fastapi import HTTPException

from mwr.errors import ImageError, brief

_JSON = re.compile(rb"(\xef\xbb\xbf)?\s*[{\[]")
_DATA_URI = re.compile(r"\s*data:[^,]*;base64,", re.IGNORECASE)
_SHAPE = 'send {"image": "BASE64"} or {"images": ["BASE64", ...]}, and put parameters in the URL'
_PLAIN = bytes.maketrans(b"-_", b"+/")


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
