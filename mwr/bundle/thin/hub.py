"""A public file of weights, from Hugging Face."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mwr.errors import BundleError, first_line, require
from mwr.files import PathLike, checksum
from mwr.method.arrays import Array

_COPY = "Or run mwr export NAME --out FOLDER on another machine, and copy that folder here"
_ONLINE = f"Run the command again once you are online. {_COPY}"


def download(
    repository: str,
    file: str,
    revision: str | None = None,
    sha256: str | None = None,
    cache_dir: PathLike | None = None,
) -> Path:
    """Into the hub's cache, or into `cache_dir` if that lacks it. A damaged copy is replaced."""
    hub = require("huggingface_hub", "thin")
    asked: dict[str, Any] = {"repo_id": repository, "filename": file, "revision": revision}
    try:
        hub.get_token()
    except OSError:  # It lies in the hub's cache, and a public file needs none.
        asked["token"] = False
    if cache_dir and not isinstance(
        hub.try_to_load_from_cache(repository, file, revision=revision), str
    ):
        asked["cache_dir"] = Path(cache_dir, "downloads")
    for again in (False, True):
        path = _fetch(hub, asked | {"force_download": again})
        # The library leaves these behind when it is killed.
        for left in (path.parents[len(Path(file).parts) + 1] / "blobs").glob(
            f"{path.resolve().name}*.incomplete"
        ):
            with suppress(OSError):
                left.unlink()
        if sha256 in (None, checksum(path)):
            return path
    raise BundleError(
        f"{file} of {repository} is not the file that this model was trained with, since its "
        "SHA-256 differs: upgrade the model's package, or use another mirror"
    )


def _fetch(hub: Any, asked: dict[str, Any]) -> Path:
    try:
        return Path(hub.hf_hub_download(**asked))
    except Exception as error:
        cause, advice = error.__cause__ or error, _ONLINE
        if isinstance(cause, hub.errors.HfHubHTTPError):
            if asked["revision"]:  # A mirror may have only the newest. The checksum then decides.
                return _fetch(hub, asked | {"revision": None})
            advice = f"The server refused it: try another HF_ENDPOINT. {_COPY}"
        elif (
            isinstance(error, OSError)
            and error.errno
            and not isinstance(error, ConnectionError | TimeoutError)
        ):
            advice = "Its cache cannot be written: move that with --cache-dir, or with HF_HOME"
        raise BundleError(
            f"{asked['filename']} of {asked['repo_id']} cannot be downloaded from Hugging Face "
            f"({first_line(cause)}). {advice}"
        ) from error


def tensors(path: Path, keys: Collection[str] | None = None) -> Iterator[tuple[str, Array]]:
    with require("safetensors", "thin").safe_open(path, "numpy") as stored:
        yield from ((key, stored.get_tensor(key)) for key in keys or stored.keys())
