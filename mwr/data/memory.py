"""Hand back to the system the memory that large images and models leave behind."""

import ctypes
import os
import platform

from PIL import Image


def release_freed_memory() -> None:
    """glibc keeps what was freed between live blocks, where a large photo does not fit."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def use_small_image_blocks() -> None:
    """At the end of a thread's heap, glibc never releases up to twice the largest freed block.

    Pillow's blocks are 16 MB. Only our own command may change that, since it holds for the whole
    process, and Pillow gives an image to Arrow only if it fits in one block.
    """
    if "PILLOW_BLOCK_SIZE" not in os.environ:
        Image.core.set_block_size(2**20)  # type: ignore[attr-defined]
