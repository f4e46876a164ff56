"""The face detector's weights: those of mwr-ages, or else others from Hugging Face."""

import logging
from pathlib import Path

from mwr.bundle.installed import DETECTORS, install_line, installed
from mwr.errors import InputError, first_line
from mwr.files import checksum

log = logging.getLogger(__name__)

REPOSITORY, FILE = "opencv/face_detection_yunet", "face_detection_yunet_2023mar.onnx"
SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"


def default_detector() -> Path:
    if path := installed(DETECTORS, "yunet"):
        return path
    path = fetch_detector()
    log.warning("Using the untested detector %s. For the tested one: %s", FILE, install_line())
    return path


def fetch_detector() -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    advice = f"run {install_line()}, or pass a YuNet model with --detector FILE"
    cached = try_to_load_from_cache(REPOSITORY, FILE)
    try:
        path = Path(cached if isinstance(cached, str) else hf_hub_download(REPOSITORY, FILE))
    except Exception as error:
        raise InputError(
            f"the face detector could not be downloaded ({first_line(error)}): {advice}"
        ) from error
    if checksum(path) != SHA256:
        raise InputError(f"the face detector at {path} has the wrong checksum: {advice}")
    return path
