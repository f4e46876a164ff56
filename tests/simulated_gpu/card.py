"""Build and load the strict driver, and read and steer it."""

import ctypes
import subprocess
import traceback
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

_ACTIONS = ("uploads", "downloads", "copies", "kernels")
_CALLS = {
    "waits": ("cuStreamSynchronize", "cuCtxSynchronize"),
    "launches": ("cuGraphLaunch", "simKernelLaunch"),
    "copy_calls": ("cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync", "cuMemcpyDtoDAsync"),
    "allocations": ("cuMemAlloc", "cuMemHostAlloc", "cuMemHostRegister"),
    "contexts": ("simKernelCreate",),
    "captures": ("cuStreamBeginCapture",),
}


def compile_driver(folder):
    library, sources = Path(folder) / "libcuda.so.1", Path(__file__).with_name("driver").glob("*.c")
    options = ("-shared", "-fPIC", "-O2", "-Wall", "-Werror", "-Wl,-soname,libcuda.so.1")
    subprocess.run(["cc", *options, "-o", library, *sources, "-pthread", "-ldl", "-lm"], check=True)
    return library


class Card:
    """Making one loads the driver for the life of the process. Whatever then asks for
    `libcuda.so.1` gets it, and finds no GPU until the card is plugged in.
    """

    def __init__(self):
        with TemporaryDirectory() as folder:
            self.library = ctypes.CDLL(str(compile_driver(folder)))
        self._compute = ctypes.CFUNCTYPE(None, ctypes.c_int)(self._run_task)
        self._global(ctypes.c_void_p, "simCompute").value = ctypes.cast(
            self._compute, ctypes.c_void_p
        ).value
        self.tasks, self._failures = [], []

    def plug_in(self):
        self.library.simReset()
        self.tasks, self._failures = [], []
        self.set_memory(80 * 10**9)
        self.set_memorys_gpu(0)
        self._global(ctypes.c_int, "simPlugged").value = 1

    def unplug(self):
        self._global(ctypes.c_int, "simPlugged").value = 0

    def set_memory(self, size):
        self._global(ctypes.c_size_t, "simMemory").value = size

    def set_memorys_gpu(self, number):
        self._global(ctypes.c_int, "simMemorysGpu").value = number

    def set_capability(self, *capability):
        self._global(ctypes.c_int * 2, "simCapability")[:] = capability

    def set_driver_version(self, version):
        self._global(ctypes.c_int, "simDriverVersion").value = version

    def fail(self, call, after=0):
        self.library.simFail(call.encode(), ctypes.c_long(after))

    def note(self, mistake):
        self._failures.append(mistake)

    def take_mistakes(self):
        text = self._global(ctypes.c_char * 4096, "simMistakes")
        found, text.value, self._failures = (
            text.value.decode().splitlines() + self._failures,
            b"",
            [],
        )
        return found

    def held(self):
        """How many things were made and not freed."""
        return self.library.simHeld()

    def pending_kernels(self):
        return self.library.simPendingKernels()

    @contextmanager
    def counting(self):
        """Yields a Counter, which at the end has the calls and the queued work of the block."""
        counts, before = Counter(), self._counts()
        yield counts
        counts.update(self._counts() - before)

    def _counts(self):
        queued, size = (self._global(ctypes.c_long * 4, n) for n in ("simQueued", "simBytes"))
        counts = Counter(dict(zip(_ACTIONS, queued, strict=True)))
        counts.update({f"bytes_of_{name}": size[at] for at, name in enumerate(_ACTIONS[:3])})
        for name, calls in _CALLS.items():
            counts[name] = sum(self.library.simCalls(call.encode()) for call in calls)
        return counts

    def _global(self, kind, name):
        return kind.in_dll(self.library, name)

    def _run_task(self, token):
        try:
            self.tasks[token]()
        except BaseException:  # It cannot pass through C.
            self.note(traceback.format_exc())
