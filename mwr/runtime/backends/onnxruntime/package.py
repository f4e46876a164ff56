"""The `onnxruntime` module. Two distributions install it, and they overwrite each other's files."""

from typing import Any

from mwr.errors import BackendError, MissingExtraError, is_installed, require

CUDA_PROVIDER = "CUDAExecutionProvider"
NO_TELEMETRY = "ORT_DISABLE_TELEMETRY"
"""Set to 1 before ONNX Runtime is imported, this variable stops its reports to Microsoft."""


def _reinstall(extra: str) -> str:
    # Removing only one of the two also removes files that the other needs.
    return f"run pip uninstall -y onnxruntime onnxruntime-gpu, then install mwr-deploy[{extra}]"


def import_onnxruntime(extra: str = "cpu") -> Any:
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
