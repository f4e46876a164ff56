"""Hand back to the system the memory that large images and models leave behind."""

import ctypes
import platform


def release_freed_memory() -> None:
    """glibc keeps what was freed between live blocks, where a large photo does not fit."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
