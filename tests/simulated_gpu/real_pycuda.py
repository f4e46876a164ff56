"""The real PyCUDA, which has no wheel, built from source against the strict driver."""

import importlib
import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.simulated_gpu.card import compile_driver
from tests.support import ROOT, run

VERSION = "2026.1"
FOLDER = ROOT / "build" / f"pycuda-{VERSION}-{sys.implementation.cache_tag}"


def _build():
    with TemporaryDirectory() as scratch:
        scratch = Path(scratch)
        pip = (sys.executable, "-m", "pip", "--quiet")
        # The CUDA headers, without a toolkit.
        headers = ("nvidia-cuda-runtime==13.0.*", "nvidia-cuda-profiler-api==13.0.*")
        run(*pip, "install", "--no-deps", "--target", scratch, *headers)
        (scratch / "libcuda.so").symlink_to(compile_driver(scratch))
        run(*pip, "download", "--no-deps", "--dest", scratch, f"pycuda=={VERSION}")
        shutil.unpack_archive(scratch / f"pycuda-{VERSION}.tar.gz", scratch)
        source = scratch / f"pycuda-{VERSION}"
        settings = {
            "CUDA_ROOT": str(scratch / "nvidia" / "cu13"),
            "CUDADRV_LIB_DIR": [str(scratch)],
            "CUDA_ENABLE_CURAND": False,
            "CXXFLAGS": ["-O0", "-g0"],
            "LDFLAGS": ["-Wl,-z,lazy"],
        }
        (source / "siteconf.py").write_text("".join(f"{k} = {v!r}\n" for k, v in settings.items()))
        run(*pip, "install", "--no-deps", "--target", scratch / "site", source)
        FOLDER.parent.mkdir(exist_ok=True)
        shutil.move(scratch / "site", FOLDER)


def import_pycuda():
    """Its modules by name, for a test to put in `sys.modules`."""
    if not FOLDER.exists():
        _build()
    flags, before = sys.getdlopenflags(), set(sys.modules)
    sys.path.insert(0, str(FOLDER))
    # The strict driver lacks most of the calls that PyCUDA is linked against.
    sys.setdlopenflags(os.RTLD_LAZY)
    try:
        importlib.import_module("pycuda.driver")
    finally:
        sys.setdlopenflags(flags)
        sys.path.remove(str(FOLDER))
    return {n: sys.modules.pop(n) for n in set(sys.modules) - before if n.startswith("pycuda")}
