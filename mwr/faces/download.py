"""The face detector's weights, from Hugging Face or from its cache."""

from pathlib import Path

from mwr.errors import InputError, first_line
from mwr.files import checksum

REPOSITORY, FILE = "opencv/face_detection_yunet", "face_detection_yunet_2023mar.onnx"
SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"


def fetch_detector() -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    advice = f"get {FILE} from huggingface.co/{REPOSITORY} and pass it with --detector FILE"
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
