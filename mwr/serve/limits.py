"""A server's options."""

from dataclasses import dataclass

from mwr.options import Options, option
from mwr.runtime.options import MAX_FACES, MAX_PIXELS, MAX_QUEUE

GRACE = 20.0
"""In seconds. Kubernetes kills a process 30 seconds after its SIGTERM."""


@dataclass(frozen=True)
class Limits(Options):
    """How much a server takes."""

    max_body: int = option(32_000_000, "The most bytes in a request's body.", least=1)
    max_pixels: int = option(MAX_PIXELS, "The most pixels in an image.", least=1)
    max_queue: int = option(MAX_QUEUE, "The most images in work or waiting.", least=1)
    max_faces: int = option(MAX_FACES, "The most faces in a request.", least=1)
    timeout: float = option(30.0, "The seconds that a client has to send its body.", least=0.001)
