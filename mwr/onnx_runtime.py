"""The `onnxruntime` module. Two distributions install it, and they overwrite each other's files."""

import os
import sys
from pathlib import Path
from typing import Any

from mwr.errors import BackendError, MissingExtraError, first_line, is_installed, require
from mwr.machine import omp_threads, usable_cores

CUDA_PROVIDER = "CUDAExecutionProvider"
NO_TELEMETRY = "ORT_DISABLE_TELEMETRY"
"""Set to 1 before ONNX Runtime is imported, this variable stops its reports to Microsoft."""


def _reinstall(extra: str) -> str:
    # Removing only one of the two also removes files that the other needs.
    return f"run pip uninstall -y onnxruntime onnxruntime-gpu, then install mwr-deploy[{extra}]"


def import_onnxruntime(extra: str = "cpu") -> Any:
    if "onnxruntime" not in sys.modules:
        os.environ.setdefault(NO_TELEMETRY, "1")
    ort = require("onnxruntime", extra)
    if not hasattr(ort, "InferenceSession"):
        advice = _reinstall("gpu" if is_installed("onnxruntime-gpu") else extra)
        raise BackendError(f"onnxruntime is installed without its files: {advice}")
    return ort


def import_cuda_build() -> Any:
    ort = import_onnxruntime("gpu")
    if CUDA_PROVIDER in ort.get_available_providers():
        return ort
    if is_installed("onnxruntime-gpu"):
        raise BackendError(f"onnxruntime has overwritten onnxruntime-gpu: {_reinstall('gpu')}")
    raise MissingExtraError(f"this onnxruntime is the CPU build: {_reinstall('gpu')}")


def cpu_session(
    model: Path | bytes, threads: int | None = None, changing_shapes: bool = False
) -> Any:
    ort = import_onnxruntime()
    options = ort.SessionOptions()
    options.log_severity_level = 4
    # Its own default, one thread for each physical core, ignores a limit set on the process.
    limited = usable_cores() < (os.cpu_count() or 1)
    options.intra_op_num_threads = threads or omp_threads() or (usable_cores() if limited else 0)
    # Each session has its own threads, which must not spin on while the next session works.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Nor for long within a run, since other threads may be decoding or finding faces.
    options.add_session_config_entry("session.intra_op.spin_duration_us", "5")
    # Weights stay out of the arena, which rounds their size up.
    options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
    options.enable_mem_pattern = not changing_shapes  # Or it keeps a plan for every shape.
    try:
        return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise BackendError(f"ONNX Runtime cannot load a graph: {first_line(error)}") from error
