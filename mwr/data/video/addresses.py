"""A camera's address without its secrets. Makers put those anywhere, under any name."""

import re
import zlib

# A path object has dropped one of the slashes.
_SCHEME = re.compile(r"""[\s"']*[a-z][a-z0-9+.-]+:/+""", re.IGNORECASE)
_HOST = r"(?:\[[^\]]*\]|[^/?#@:;&=]*)(?::\d+\b)?"
# A password can hold any character. Only an @ in a setting's value does not end one.
_USER = re.compile(rf"(?:(?!{_HOST}[/?#][^@]*=)[^@]*@)*")
# These choose a stream, so rows need them. Any other setting is taken for a secret.
_HARMLESS = re.compile(
    r"""(?ix) ( [/?&;_,]
    (?: channel | ch | chn | camera | cam | stream | subtype | profile | resolution | fps
      | videocodec | codec | action | transportmode | unicast | proto ) = )"""
)
_VALUE = re.compile(r"(?is)([=:]|%3d|(?:pass|passwd|password|pwd|token|key|secret|auth)/).*")
_TOKEN = re.compile(r"(?<![\w-])(?=[\w-]{24})(?=[\w-]*\d)[\w.-]+|[a-zA-Z0-9]{16,}")
_HIDDEN = "..."


def without_secrets(name: str) -> str:
    """Of any scheme. What is no address stays as it is."""
    if not (scheme := _SCHEME.match(name)):
        return name
    _, host, path = re.split(f"({_HOST})", _USER.sub("", name[scheme.end() :], 1), maxsplit=1)
    parts = _HARMLESS.split(path)
    # A value can hold & and / too, so it is hidden up to the next harmless setting.
    parts[::2] = (_TOKEN.sub(_mark, _VALUE.sub(rf"\1{_HIDDEN}", each)) for each in parts[::2])
    return scheme[0] + host + "".join(parts)


def _mark(token: re.Match[str]) -> str:
    """A recorder's cameras can differ only in their tokens. Two bytes of a checksum tell them
    apart, and are no help in guessing one.
    """
    return f"{_HIDDEN}{zlib.crc32(ascii(token[0]).encode()) & 0xFFFF:04x}"
