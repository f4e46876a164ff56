"""The processor and the memory that this runs on."""

import ctypes
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from weakref import WeakValueDictionary

from loky import cpu_count
from PIL import Image

THREADS_DEFAULT = "Default: `OMP_NUM_THREADS`, or one for each core."

_limits: list[int] = []
_kept_after_fork: WeakValueDictionary[int, object] = WeakValueDictionary()


@contextmanager
def at_most_cores(most: int) -> Iterator[None]:
    """Within it, the process counts no more cores than that."""
    _limits.append(most)
    try:
        yield
    finally:
        _limits.remove(most)


def usable_cores() -> int:
    """Those that this process may use, which in a container can be few of the machine's."""
    return min([int(cpu_count()), *_limits])


def omp_threads() -> int | None:
    """What `OMP_NUM_THREADS` asks for, unless `at_most_cores` overrules it.

    It leaves `usable_cores` alone: torchrun sets it to 1, and still wants processes to load images.
    """
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return (int(outermost) or None) if outermost.isdecimal() and not _limits else None


def processor_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    return named[1] if named else platform.processor() or platform.machine()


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


def keep_after_fork(thing: object) -> None:
    """A forked child never frees it, not even at its exit. That is for what owns threads or a GPU:
    the child has neither, and would wait for them for ever.
    """
    _kept_after_fork[id(thing)] = thing


def _keep_for_ever() -> None:
    for thing in _kept_after_fork.values():
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_keep_for_ever)
