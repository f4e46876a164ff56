"""Errors in a client's terms. It can pass no flag or keyword, and install nothing on the server."""

import re

_EIGHT_BITS = "save it as an 8-bit PNG or JPEG"
_FOR_A_CLIENT = {
    r"\. Give their number, such as --bits.*": f": {_EIGHT_BITS}",
    r"more than --bits (\d+)": rf"and the server takes \1: {_EIGHT_BITS}",
    r"\w+ cannot be imported .*\[(\w+)\]": r"the server lacks its '\1' extra: save it as a JPEG",
    r"install pylibjpeg\S+ or ": "",
    r"give its path to predict_video.*": "send each as a file of its own",
    r"pass aligned=True": "add aligned=true to the URL",
    r"--(faces|aligned)\b": r"\1=true",
    r": mwr adapt BUNDLE.*": "",
}


def for_client(error: Exception) -> str:
    """The error's message, with advice that the sender of a request can follow."""
    text = str(error)
    for advice, instead in _FOR_A_CLIENT.items():
        text = re.sub(advice, instead, text)
    return text
